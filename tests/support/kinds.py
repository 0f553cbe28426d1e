"""Marks that run a test on both kinds of worker, or on the kind whose attempts share a process."""

import pytest

at_both = pytest.mark.parametrize("per_process", [1, 20], ids=["alone", "shared"])
slow_when_shared = pytest.mark.parametrize(
    "per_process", [pytest.param(1, id="alone"), pytest.param(20, id="shared", marks=pytest.mark.slow)]
)
shared = pytest.mark.parametrize("per_process", [20], ids=["shared"])
