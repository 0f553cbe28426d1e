"""`Scheduler` and `AsyncScheduler`."""
