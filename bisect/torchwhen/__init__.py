"""Find the PyTorch release that broke a script, and the one that fixed it."""
