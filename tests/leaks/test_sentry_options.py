"""The SDK's two major versions learn of the client's options in different ways."""

import json

import pytest

from support.processes import environment

PROGRAM = """
import contextlib, json, sys
import sentry_sdk
from jobtick import task
from jobtick.sentry import JobtickIntegration
from jobtick.testing import run_task

@task
def charge(api_key):
    card = "local" + "-value"
    sentry_sdk.set_extra("request", ValueError(api_key))
    raise ValueError("declined")

wanted = sys.argv[1] == "True"
if sentry_sdk.VERSION.startswith("2."):
    options = {"include_local_variables": wanted}
else:
    options = {"data_collection": {"stack_frame_variables": wanted}}
sentry_sdk.init(
    "http://key@127.0.0.1:9/1",
    integrations=[JobtickIntegration()],
    auto_enabling_integrations=False,
    before_send=lambda event, hint: print(json.dumps(event)),
    **options,
)
with contextlib.suppress(ValueError):
    run_task(charge, kwargs={"api_key": "yak" + "-butter-tea"})
"""


@pytest.mark.parametrize("locals_wanted", [True, False])
def test_local_variables_are_sent_only_if_the_client_allows_it_and_then_masked(
    fork_server, tmp_path, locals_wanted
):
    (tmp_path / "program.py").write_text(PROGRAM)
    done = fork_server.run(["program.py", str(locals_wanted)], environment(), tmp_path, "", 60)
    assert done.returncode == 0, done.stderr
    sent = done.stdout
    assert json.loads(sent)["exception"]["values"][-1]["value"] == "declined"
    assert ("local-value" in sent, "yak-butter-tea" in sent) == (locals_wanted, False)
