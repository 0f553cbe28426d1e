"""Crontabs and anacrontabs."""
