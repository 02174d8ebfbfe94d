import json
from pathlib import Path

import pytest
import yaml

import crds
from cli.sandbox.errors import PlaneError
from crds import kinds
from crds.references import missing_references
from crds.registry import parse
from tests.support.resources import body, manifest, problems_of

EXAMPLE = Path(__file__).parents[2] / "examples/policies/placement.yaml"


def policy(**spec):
    return body(kinds.QUEUE_POLICY, **({"cohorts": ["research"]} | spec))


def links(*entries):
    return policy(placement={"linkCosts": [{"level": "rack", "cost": 1} | entry for entry in entries]})


REFUSED_BY_THE_CRD_TOO = {
    "no target": (policy(cohorts=[]), "clusterQueues"),
    "a negative weight": (policy(placement={"weights": {"packing": -1}}), "placement.weights.packing"),
    "a link with one end": (links({"between": ["a"]}), "placement.linkCosts[0].between"),
    "a link to itself": (links({"between": ["a", "a"]}), "placement.linkCosts[0].between"),
    "no moves": (policy(defragmentation={"maxMoves": 0}), "defragmentation.maxMoves"),
    "a misspelt section": (policy(placment={}), "placment"),
}
REFUSED = REFUSED_BY_THE_CRD_TOO | {
    "a cohort twice": (policy(cohorts=["a", "a"]), "cohorts[1]"),
    "a link twice": (links({"between": ["a", "b"]}, {"between": ["b", "a"]}), "placement.linkCosts[1]"),
    "a label twice": (
        policy(placement={"preferredNodeLabels": [{"key": "a"}] * 2}),
        "placement.preferredNodeLabels[1]",
    ),
}


@pytest.mark.parametrize("claim", REFUSED)
def test_a_bad_policy_is_refused_by_field(claim):
    given, field = REFUSED[claim]
    assert [problem.field for problem in problems_of(given)] == [f"spec.{field}"]


def test_an_empty_selector_is_a_target():
    assert problems_of(policy(cohorts=[], clusterQueueSelector={})) == []


def test_an_absent_section_differs_from_an_empty_one():
    spec = parse(kinds.QUEUE_POLICY, policy(defragmentation={})).spec
    assert (spec.placement, spec.tpu_labels) == (None, None)
    assert (spec.defragmentation.enabled, spec.defragmentation.max_moves) == (False, 8)


def test_a_queue_must_exist_but_a_cohort_needs_no_object():
    problems = missing_references([manifest(policy(clusterQueues=["typo"]))], lambda kind, key: False)
    assert [problem.field for problem in problems] == ["spec.clusterQueues[0]"]


def test_a_real_server_takes_the_example_and_refuses_bad_policies(plane):
    plane.kubectl("apply", "--server-side", "-f", Path(crds.__file__).parent / "generated/queuepolicies.yaml")
    plane.kubectl("wait", "--for=condition=Established", "crd/queuepolicies.muster.dev")
    example = yaml.safe_load(EXAMPLE.read_bytes())
    assert problems_of(example) == []
    apply = ("apply", "--server-side", "--dry-run=server", "-o", "json", "-f", "-")
    assert json.loads(plane.kubectl(*apply, stdin=json.dumps(example)))["spec"] == example["spec"]
    for given, _ in REFUSED_BY_THE_CRD_TOO.values():
        with pytest.raises(PlaneError, match=r"is invalid|typed patch"):
            plane.kubectl(*apply, stdin=json.dumps(given))
