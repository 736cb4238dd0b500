"""Which releases and builds exist, and where."""
