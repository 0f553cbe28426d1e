"""Runs, from when they are made until they end."""
