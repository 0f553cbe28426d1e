"""`Scheduler` and `AsyncScheduler`, and the `AdminClient` that the command line and the web use."""
