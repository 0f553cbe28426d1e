"""Settings for stock `rq worker`. As RQ's docs advise, it imports before it forks and not once a job."""

import importlib
import os

for _module in os.environ["BENCH_PRELOAD"].split():
    importlib.import_module(_module)

REDIS_URL = os.environ["JOBS_REDIS_URL"]
