"""A job scheduler on Redis and RQ."""
