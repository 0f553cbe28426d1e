"""Schedules and runs as files and as JSON."""
