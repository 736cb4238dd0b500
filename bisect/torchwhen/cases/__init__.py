"""A file becomes a Case."""
