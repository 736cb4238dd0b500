"""The steps of a bisect, a matrix and a single run."""
