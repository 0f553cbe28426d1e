ticker: jobtick ticker
worker: jobtick worker
watchdog: jobtick watch
web: jobtick web --port ${PORT:-8377}
