"""Alerts: what they say, and the routes that carry them."""
