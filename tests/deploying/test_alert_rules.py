import re
import subprocess
from pathlib import Path

import yaml

from jobtick.model.alert_kinds import AlertKind
from support.programs import installed

FOLDER = Path(__file__).parents[2] / "deploy/prometheus"
RULES = yaml.safe_load((FOLDER / "alert-rules.yml").read_text())["groups"][0]["rules"]


def test_each_rule_is_quiet_and_then_fires_under_promtool():
    checks = [
        check
        for test in yaml.safe_load((FOLDER / "alert-rules.test.yml").read_text())["tests"]
        for check in test["alert_rule_test"]
    ]
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == {
        (rule["alert"], fires) for rule in RULES for fires in (False, True)
    }
    result = subprocess.run(
        [installed("promtool"), "test", "rules", "alert-rules.test.yml"],
        cwd=FOLDER,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_name_kinds_of_problem_that_exist():
    named = {
        kind
        for rule in RULES
        for kinds in re.findall(r'kind=~?"(.*?)"', rule["expr"])
        for kind in kinds.split("|")
    }
    assert {"no-ticker", "overdue"} <= named <= set(AlertKind)
    assert set(AlertKind) - named == {"failed", "missed"}  # whose rules go by their schedule or task
