"""The generated files, installed with kubectl on a real API server."""

import json
from pathlib import Path

import pytest

import crds
from cli.sandbox.errors import PlaneError
from crds import kinds
from crds.manifests import validate
from tests.support.resources import (
    REFUSED_BY_CRDS_TOO,
    body,
    flavor,
    group,
    kueue_examples,
    manifest,
    pod_set,
    queue,
    reserved,
    topology,
    workload,
)


@pytest.fixture(scope="module")
def apply(plane):
    plane.kubectl("delete", "crds", "--all")
    plane.kubectl("apply", "--server-side", "-k", Path(crds.__file__).parent)
    plane.kubectl("wait", "--for=condition=Established", "crds", "--all")

    def applied(given, *flags):
        arguments = ("apply", "--server-side", "-o", "json", "-f", "-", *flags)
        return json.loads(plane.kubectl(*arguments, stdin=json.dumps(given)))

    return applied


@pytest.mark.parametrize(
    "given",
    [
        queue(group(), group("a100", "memory", lendingLimit="1"), cohortName="c", namespaceSelector={}),
        body(kinds.LOCAL_QUEUE, clusterQueue="a"),
        flavor(
            tolerations=[{"operator": "Exists"}, {"key": "a"}],
            nodeTaints=[{"key": "a", "effect": "NoExecute"}],
        ),
        workload({"template": pod_set()["template"]}),
    ],
    ids=lambda given: given["kind"],
)
def test_the_server_fills_in_the_same_defaults_as_validate(apply, given):
    assert apply(given, "--dry-run=server")["spec"] == validate(manifest(given)).body["spec"]


def test_the_server_accepts_kueues_examples(apply, shared):
    items = [e | {"metadata": {"name": f"example-{i}"}} for i, e in enumerate(kueue_examples(shared))]
    stored = apply({"apiVersion": "v1", "kind": "List", "items": items}, "--dry-run=server")
    assert len(stored["items"]) == len(items) > 0


@pytest.mark.parametrize("claim", REFUSED_BY_CRDS_TOO)
def test_the_server_refuses(apply, claim):
    given, _ = REFUSED_BY_CRDS_TOO[claim]
    with pytest.raises(PlaneError, match=r"is invalid|typed patch"):
        apply(given)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (topology("rack"), topology("row")),
        (body(kinds.LOCAL_QUEUE, clusterQueue="a"), body(kinds.LOCAL_QUEUE, clusterQueue="b")),
        (body(kinds.ADMISSION_CHECK, controllerName="a"), body(kinds.ADMISSION_CHECK, controllerName="b")),
        (flavor(topologyName="t", nodeLabels={"a": "1"}), flavor(topologyName="t", nodeLabels={"a": "2"})),
    ],
    ids=lambda given: given["kind"],
)
def test_frozen_fields_cannot_change(apply, old, new):
    apply(old)
    with pytest.raises(PlaneError, match="cannot change"):
        apply(new)


def test_two_managers_share_a_workloads_conditions(plane, apply):
    given = workload(name="shared")
    apply(given)
    apply(reserved(given), "--subresource=status", "--field-manager=first")
    holding = {"type": "muster.dev/HoldingRoom", "status": "True", "message": ""}
    stored = apply(
        given | {"status": {"conditions": [holding]}}, "--subresource=status", "--field-manager=second"
    )
    assert {c["type"] for c in stored["status"]["conditions"]} == {
        "QuotaReserved",
        "Admitted",
        holding["type"],
    }
    table = plane.kubectl("get", "kwl", "--field-selector=status.admission.clusterQueue=cq", "--no-headers")
    assert table.split()[:4] == ["shared", "q", "cq", "True"]
