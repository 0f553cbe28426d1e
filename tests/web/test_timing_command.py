"""The command behind the dashboard's figures."""

import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_it_reaches_its_last_page(processes):
    """Its exit status is a verdict on speed, which no test may depend on."""
    arguments = ("-m", "bench.overview", 10_000, "--repeats", 1)
    done = processes.run(sys.executable, *arguments, cwd=Path(__file__).parents[2])
    assert "\n/metrics " in done.stdout, done.stderr
