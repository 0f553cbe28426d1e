"""Where runs wait: RQ's queues, timers, locks and rates."""
