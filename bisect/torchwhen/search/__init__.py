"""Attempts become changes. Nothing here does I/O."""
