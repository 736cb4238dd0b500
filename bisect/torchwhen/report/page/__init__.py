"""What the HTML page shows, worked out before its templates lay it out."""
