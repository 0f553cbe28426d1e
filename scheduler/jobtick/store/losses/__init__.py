"""Noticing that Redis has lost data, and putting the schedules back from a ticker's copy."""
