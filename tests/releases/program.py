"""Runs the command line, or Python code, after proving which copy of jobtick this process has imported.

python -m releases.program FOLDER ticker
python -m releases.program FOLDER -c "jobs.trigger('report')"
"""

import sys
from pathlib import Path

import jobtick
import jobtick.cli
import jobtick_workers

folder, *words = sys.argv[1:]
for package in (jobtick, jobtick.cli, jobtick_workers):
    if not Path(package.__file__).resolve().is_relative_to(folder):
        sys.exit(f"{package.__name__} came from {package.__file__}, and not from {folder}")

if words[0] == "-c":
    with jobtick.Scheduler() as jobs:
        exec(words[1], {"jobs": jobs})
else:
    sys.argv = ["jobtick", *words]
    jobtick.cli.main()
