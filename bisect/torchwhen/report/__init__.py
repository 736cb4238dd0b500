"""Cells and verdicts become text and pages."""
