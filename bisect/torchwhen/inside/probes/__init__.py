"""Modules that look into a run, or change it, to find the cause of a change."""
