"""The conformance scenarios against the engine alone, restarted before every step."""

import pytest
import yaml

from tests.support.replay import Replay, scenario_format

FILES = ["core", "policies", "beyond-wakeups", "random", "topology", "beyond-fit", "beyond-victims"]


@pytest.mark.parametrize("file", FILES)
def test_a_restart_between_steps_changes_no_decision(file, shared):
    shorthand = scenario_format(shared)
    stories = yaml.safe_load((shared / "conformance" / "scenarios" / f"{file}.yaml").read_text())

    outcomes = {story["name"]: Replay(shorthand, story).first_difference(restart=True) for story in stories}

    assert outcomes
    assert {name: difference for name, difference in outcomes.items() if difference} == {}
