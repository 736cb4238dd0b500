"""A build becomes a runnable environment."""
