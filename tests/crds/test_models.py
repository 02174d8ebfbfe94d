import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crds import kinds
from crds.errors import InvalidInput
from crds.meta import LabelSelector
from crds.pods import NodeSelectorRequirement, Taint, Toleration
from crds.registry import MODELS, parse, salvage
from crds.topology_assignment import TopologyAssignment
from tests.support.resources import (
    QUOTA,
    REFUSED_BY_CRDS_TOO,
    body,
    cases,
    group,
    pod_set,
    problems_of,
    queue,
    reserved,
    workload,
)

REQUEST = "spec.podSets[0].topologyRequest"
RESOURCES = "spec.podSets[0].template.spec.containers[0].resources"
CLASS = {"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}
quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def asking(**request):
    return workload(pod_set(topologyRequest=request))


def grouped(name, level):
    return pod_set(name, topologyRequest={"podSetGroupName": "g", "required": level})


REFUSED = {
    "a queue lends only what it owns": (
        queue(group(lendingLimit="9"), cohortName="c"),
        f"{QUOTA}.lendingLimit",
    ),
    "a resource is in one group": (
        queue(group("a"), group("b")),
        "spec.resourceGroups[1].coveredResources[0]",
    ),
    "a flavor is in one group": (
        queue(group(), group(resource="memory")),
        "spec.resourceGroups[1].flavors[0].name",
    ),
    "a weight is 0 or above 1n": (queue(fairSharing={"weight": "1n"}), "spec.fairSharing.weight"),
    "a check names the queue's flavors": (
        queue(group(), admissionChecksStrategy={"admissionChecks": [{"name": "c", "onFlavors": ["x"]}]}),
        "spec.admissionChecksStrategy.admissionChecks[0].onFlavors[0]",
    ),
    "In needs values": (
        queue(namespaceSelector={"matchExpressions": [{"key": "a", "operator": "In"}]}),
        "spec.namespaceSelector.matchExpressions[0].values",
    ),
    "a name is a subdomain": (queue(name="Team_A"), "metadata.name"),
    "a workload has pods": (body(kinds.WORKLOAD), "spec.podSets"),
    "minCount is within count": (workload(pod_set(minCount=5)), "spec.podSets[0].minCount"),
    "one pod set may shrink": (
        workload(pod_set("a", minCount=1), pod_set("b", minCount=1)),
        "spec.podSets[1].minCount",
    ),
    "pods are not requested": (
        workload(pod_set(resources={"limits": {"pods": 1}})),
        f"{RESOURCES}.limits.pods",
    ),
    "a request is not negative": (
        workload(pod_set(resources={"requests": {"cpu": "-1"}})),
        f"{RESOURCES}.requests.cpu",
    ),
    "a class needs a priority": (workload(priorityClassRef=CLASS), "spec.priority"),
    "a class's kind fits its group": (
        workload(priority=1, priorityClassRef=CLASS | {"kind": "PriorityClass"}),
        "spec.priorityClassRef.kind",
    ),
    "there is one topology mode": (asking(required="rack", preferred="rack"), REQUEST),
    "a slice has a size": (asking(podSetSliceRequiredTopology="rack"), f"{REQUEST}.podSetSliceSize"),
    "slices divide the count": (
        asking(podSetSliceRequiredTopology="rack", podSetSliceSize=3),
        f"{REQUEST}.podSetSliceSize",
    ),
    "inner slices divide outer ones": (
        asking(
            podsetSliceRequiredTopologyConstraints=[
                {"topology": "a", "size": 2},
                {"topology": "b", "size": 4},
            ]
        ),
        f"{REQUEST}.podsetSliceRequiredTopologyConstraints[1].size",
    ),
    "a group has a level": (asking(podSetGroupName="g"), f"{REQUEST}.podSetGroupName"),
    "a group has one level": (
        workload(grouped("a", "rack"), grouped("b", "row")),
        "spec.podSets[1].topologyRequest",
    ),
    "reserved quota has an admission": (reserved(workload(), admission=None), "status.admission"),
    "no more pods are reclaimed than exist": (
        reserved(workload(), reclaimablePods=[{"name": "main", "count": 5}]),
        "status.reclaimablePods[0]",
    ),
}


@pytest.mark.parametrize(("given", "field"), cases(REFUSED_BY_CRDS_TOO | REFUSED))
def test_a_broken_rule_names_its_field_alone(given, field):
    assert [problem.field for problem in problems_of(given)] == [field]


@pytest.mark.parametrize(
    "given",
    [
        pytest.param(workload(*(grouped(name, "rack") for name in "abc")), id="a group of any size"),
        pytest.param(workload(pod_set(count=0)), id="an empty pod set"),
        pytest.param(
            body(kinds.COHORT, parentName="p", resourceGroups=[group(lendingLimit="9")]),
            id="a cohort lending more than it owns",
        ),
    ],
)
def test_accepted(given):
    assert problems_of(given) == []


def test_a_stored_object_may_have_nulls_and_unknown_fields():
    parsed = parse(kinds.CLUSTER_QUEUE, queue(preemption=None, stopPolicy=None, later=1) | {"status": None})
    assert parsed == parse(kinds.CLUSTER_QUEUE, queue())


def test_a_model_gives_back_the_body_it_was_read_from():
    given = reserved(workload(), requeueState={"requeueAt": "2030-01-31T09:30:00Z"})
    parsed = parse(kinds.WORKLOAD, given)
    assert parsed.status.requeue_state.requeue_at == 1896082200
    assert parsed.to_body() == given


def test_salvage_keeps_the_charge_of_an_invalid_workload():
    given = reserved(workload(pod_set(minCount=9), priority=7))
    with pytest.raises(InvalidInput):
        parse(kinds.WORKLOAD, given)
    kept = salvage(kinds.WORKLOAD, given)
    assert (kept.key.name, kept.spec.priority, kept.spec.pod_sets) == ("a", 7, ())
    assert kept.status.admission.to_body() == given["status"]["admission"]


NAMES = st.sampled_from(["name", "podSets", "levels", "conditions", "admission", "resourceGroups", "labels"])
JUNK = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)


@quick
@given(JUNK, JUNK, JUNK)
def test_salvage_reads_anything(metadata, spec, status):
    for kind, model in MODELS.items():
        kept = salvage(kind, {"metadata": metadata, "spec": spec, "status": status})
        assert isinstance(kept, model)
        assert isinstance(kept.key.name, str)


@pytest.mark.parametrize(
    ("toleration", "tolerates"),
    [
        ({"key": "gpu", "value": "5", "operator": ""}, True),
        ({"key": "gpu", "value": "6"}, False),
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
        ({"key": "gpu", "operator": "Gt", "value": "4"}, True),
    ],
)
def test_tolerations(toleration, tolerates):
    assert Toleration(**toleration).tolerates(Taint(key="gpu", value="5", effect="NoSchedule")) is tolerates


@pytest.mark.parametrize(
    ("operator", "values", "matching"),
    [
        ("In", ["1"], ["1"]),
        ("NotIn", ["1"], ["x", None]),
        ("Exists", [], ["1", "x"]),
        ("DoesNotExist", [], [None]),
    ],
)
def test_selectors(operator, values, matching):
    test = {"key": "k", "operator": operator, "values": values}
    for selector in (LabelSelector(match_expressions=[test]), NodeSelectorRequirement(**test)):
        assert [v for v in ("1", "x", None) if selector.matches({"k": v} if v else {})] == matching


def test_an_assignment_is_encoded_compactly():
    encoded = TopologyAssignment.of(["rack", "host"], [(("r", "gpu-b7.x"), 4), (("r", "gpu-a1.x"), 4)])
    hosts = {"individual": {"prefix": "gpu-", "suffix": ".x", "roots": ["b7", "a1"]}}
    assert encoded.to_body()["slices"] == [
        {"domainCount": 2, "valuesPerLevel": [{"universal": "r"}, hosts], "podCounts": {"universal": 4}}
    ]


@quick
@given(
    st.lists(st.tuples(st.tuples(st.text("ab", max_size=4), st.text("ab", max_size=4)), st.integers(1, 3)))
)
def test_an_assignment_reads_back_in_order(domains):
    stored = TopologyAssignment.of(["rack", "host"], domains).to_body()
    assert TopologyAssignment.model_validate(stored).domains() == domains
