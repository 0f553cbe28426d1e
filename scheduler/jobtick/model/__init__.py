"""Schedules, runs and their policies, as plain values."""
