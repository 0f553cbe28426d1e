"""Crontabs, systemd timers and Kubernetes CronJobs, as schedules. Nothing here runs what it reads."""
