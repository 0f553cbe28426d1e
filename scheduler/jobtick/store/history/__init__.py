"""Ended runs: how long they are kept, and how they are read."""
