"""A file for each command, named for it."""
