"""Reaching a server, and running operations on it."""
