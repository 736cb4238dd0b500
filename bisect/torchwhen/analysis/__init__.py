"""A search over real attempts, and the steps that add to what it found."""
