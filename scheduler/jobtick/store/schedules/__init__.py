"""Schedules: their definitions, their slots, their pauses and their followers."""
