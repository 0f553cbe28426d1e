"""Runs attempts in this process. It needs no fork, no signal and no Redis."""
