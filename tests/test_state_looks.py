from jobtick import RunState
from jobtick.reports.state_looks import LOOKS


def test_every_run_state_has_an_icon_of_its_own():
    assert len({LOOKS[state].icon for state in RunState}) == len(RunState)
