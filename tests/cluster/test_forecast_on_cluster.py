"""`muster forecast --kubeconfig`, as an account that may only read."""

import json

import yaml

from cli.sandbox.plane import kubeconfig_text
from crds.gang_annotations import RUN_TIME
from tests.support.builders import annotated, flavor, queue, workload
from tests.support.jobs import job
from tests.support.server import muster


def test_a_reader_gets_estimates_and_effects(plane, tmp_path):
    plane.kubectl("create", "serviceaccount", "reader")
    plane.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    role = {
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "reader"},
        "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}],
    }
    first = annotated(workload("first", gpu=8, priority=1), {RUN_TIME: "1h"})
    objects = [role, flavor(), *queue("q", 12), first, workload("second", gpu=8)]
    plane.kubectl("create", "-f", "-", stdin=yaml.safe_dump_all(objects))
    cluster = {"server": plane.server, "certificate-authority": str(plane.certificate)}
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(
        kubeconfig_text(cluster, {"token": plane.kubectl("create", "token", "reader").strip()})
    )

    start = muster("forecast", "second", "--kubeconfig", kubeconfig)
    assert "number 1 in line" in start.stdout, start.stderr
    assert ", in 1:00:00" in start.stdout
    small = {"apiVersion": "batch/v1", "kind": "Job"} | job(queue="q", pods=1)
    tried = muster("forecast", "-f", "-", "-o", "json", "--kubeconfig", kubeconfig, stdin=json.dumps(small))
    assert tried.returncode == 0, tried.stderr
    assert [(each["owner"], each["clusterQueue"]) for each in json.loads(tried.stdout)["admitted"]] == [
        ("Job/train", "q")
    ]

    kubeconfig.write_text(kubeconfig_text(cluster, {"token": plane.token}, "vision"))
    elsewhere = muster("forecast", "second", "--kubeconfig", kubeconfig)
    assert "no Workload vision/second" in elsewhere.stderr
    unplaced = muster("forecast", "-f", "-", "--kubeconfig", kubeconfig, stdin=json.dumps(workload("w")))
    assert (unplaced.returncode, "set it to vision" in unplaced.stderr) == (2, True)
