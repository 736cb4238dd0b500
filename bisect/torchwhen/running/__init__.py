"""A Case and an environment become an attempt."""
