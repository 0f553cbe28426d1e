"""No KEDA is run. Validators that were generated from its API judge the manifest, and a test follows its trigger."""

import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import yaml

from support.processes import free_port
from support.programs import program

FOLDER = Path(__file__).parents[2] / "deploy/kubernetes"
SCALED, AUTHENTICATION = yaml.safe_load_all((FOLDER / "keda/worker.yaml").read_text())
VALIDATE = """
import * as models from "@kubernetes-models/keda/keda.sh/v1alpha1";
const document = JSON.parse(process.argv[1]);
new models[document.kind](document).validate();
"""


def field_names(value):
    if isinstance(value, list):
        return {name for each in value for name in field_names(each)}
    if not isinstance(value, dict):
        return set()
    return {*value, *(name for key, each in value.items() if key != "metadata" for name in field_names(each))}


@pytest.mark.slow
def test_the_manifest_fits_kedas_schemas(tmp_path):
    def faults(document):
        argv = [program("node", "nodejs"), "--input-type=module", "-e", VALIDATE, json.dumps(document)]
        return subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stderr

    install = [
        "install",
        "--ignore-scripts",
        "--no-audit",
        "--prefix",
        tmp_path,
        "@kubernetes-models/keda@2.0.0",
    ]
    subprocess.run([program("npm", "nodejs"), *install], check=True, capture_output=True)
    assert [faults(SCALED), faults(AUTHENTICATION)] == ["", ""]
    assert "pollingInterval" in faults(SCALED | {"spec": SCALED["spec"] | {"pollingInterval": "15s"}})
    # The validators let unknown fields pass.
    types = (tmp_path / "node_modules/@kubernetes-models/keda/keda.sh/v1alpha1").glob("*.d.ts")
    known = {name for file in types for name in re.findall(r'"(\w+)"\??:', file.read_text())}
    assert field_names([SCALED, AUTHENTICATION]) <= known


def test_the_trigger_finds_the_demand_of_the_workers_queue(jobs, spawn):
    def named(file, kind):
        return next(each for each in yaml.safe_load_all((FOLDER / file).read_text()) if each["kind"] == kind)

    def demand():
        answer = httpx.get(
            f"http://127.0.0.1:{port}{url.path}",
            headers={"Authorization": f"Bearer {token}"},
            trust_env=False,
        )
        return next(each[field] for each in answer.json()[listing] if each[key] == value)

    [trigger], [secret] = SCALED["spec"]["triggers"], AUTHENTICATION["spec"]["secretTargetRef"]
    url, service = urlsplit(trigger["metadata"]["url"]), named("web.yaml", "Service")
    assert SCALED["spec"]["scaleTargetRef"]["name"] == named("worker.yaml", "Deployment")["metadata"]["name"]
    assert (url.hostname.split(".")[0], url.port) == (
        service["metadata"]["name"],
        service["spec"]["ports"][0]["port"],
    )
    listing, key, value, field = re.fullmatch(
        r'(\w+)\.#\((\w+)=="(\w+)"\)\.(\w+)', trigger["metadata"]["valueLocation"]
    ).groups()
    port, token = free_port(), "x" * 32
    spawn("web", "--port", port, env={secret["key"]: token}).wait_for_output("started")
    assert demand() == 0
    jobs.enqueue_many(["t"] * 3)
    assert demand() == 3
