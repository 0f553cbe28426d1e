ticker: jobtick ticker
worker: jobtick worker --grace 15s
watchdog: jobtick watch
web: jobtick web --host ${JOBS_WEB_HOST:-0.0.0.0} --port ${PORT:-8377}
