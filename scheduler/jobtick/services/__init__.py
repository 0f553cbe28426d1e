"""The ticker and the watchdog, and what every long-lived process needs."""
