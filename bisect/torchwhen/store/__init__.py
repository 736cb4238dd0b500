"""Attempts on disk."""
