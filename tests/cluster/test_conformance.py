"""The shared black-box scenarios, played by their runner against `muster controller` on a real API server."""

import os
import shlex
import subprocess
import sys

import pytest

from crds.definitions import render
from tests.support.account import AS_CHART

SUITES = {
    "core": ("core.yaml",),
    "policies": ("policies.yaml", "beyond-wakeups.yaml", "random.yaml"),
    "placement": ("topology.yaml", "beyond-fit.yaml", "beyond-victims.yaml"),
}


@pytest.mark.parametrize("files", SUITES.values(), ids=SUITES.keys())
def test_every_scenario_holds(files, shared, plane_assets, tmp_path):
    crds = tmp_path / "crds.yaml"
    crds.write_text(render())
    runner = shared / "conformance"
    command = [sys.executable, "-B", runner / "run.py", "--crds", crds]
    command += ["--controller", shlex.join([*AS_CHART, "controller"])]
    command += [runner / "scenarios" / name for name in files]
    environment = os.environ | {"KUBEBUILDER_ASSETS": str(plane_assets)}

    played = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    print(played.stdout)
    assert played.returncode == 0, played.stdout + played.stderr
