"""The frozen values that every other part shares."""
