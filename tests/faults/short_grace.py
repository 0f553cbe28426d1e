"""A worker that imports this uses force sooner. tests/running/test_deadlines.py checks the real length."""

from jobtick_workers import deadlines

deadlines.GRACE = 1.5
