from copy import deepcopy

import pytest
import yaml

from crds.conversion import V1BETA1, V1BETA2, converted
from crds.errors import InvalidInput
from crds.manifests import read_manifests, validate

PLACED = "{admission: {podSetAssignments: [{name: main, topologyAssignment: {levels: [host], %s}}]}}"
BOTH_WAYS = {
    "a cohort": ("ClusterQueue", "spec: {cohort: lab}", "spec: {cohortName: lab}"),
    "a Workload's priority class": (
        "Workload",
        "spec: {priorityClassName: high, priorityClassSource: kueue.x-k8s.io/workloadpriorityclass}",
        "spec: {priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: high}}",
    ),
    "its pods' priority class": (
        "Workload",
        "spec: {priorityClassName: high, priorityClassSource: scheduling.k8s.io/priorityclass}",
        "spec: {priorityClassRef: {group: scheduling.k8s.io, kind: PriorityClass, name: high}}",
    ),
    "past run time": (
        "Workload",
        "status: {accumulatedPastExexcutionTimeSeconds: 5}",
        "status: {accumulatedPastExecutionTimeSeconds: 5}",
    ),
    "a placement": (
        "Workload",
        "status: " + PLACED % "domains: [{values: [n1], count: 2}, {values: [n2], count: 1}]",
        "status: "
        + PLACED
        % (
            "slices: [{domainCount: 2, podCounts: {individual: [2, 1]},"
            " valuesPerLevel: [{individual: {prefix: 'n', roots: ['1', '2']}}]}]"
        ),
    ),
    "a queue's usage": ("LocalQueue", "status: {flavorUsage: []}", "status: {flavorsUsage: []}"),
    "a remote cluster": (
        "MultiKueueCluster",
        "spec: {kubeConfig: {location: east, locationType: Secret}}",
        "spec: {clusterSource: {kubeConfig: {location: east, locationType: Secret}}}",
    ),
    "a kind that did not change": ("WorkloadPriorityClass", "value: 3", "value: 3"),
}
UPWARDS = {
    "flavor fungibility": (
        "ClusterQueue",
        "spec: {flavorFungibility: {whenCanBorrow: Borrow, whenCanPreempt: Preempt}}",
        "spec: {flavorFungibility: {whenCanBorrow: MayStopSearch, whenCanPreempt: MayStopSearch}}",
    ),
    "plain admission checks": (
        "ClusterQueue",
        "spec: {admissionChecks: [quota]}",
        "spec: {admissionChecksStrategy: {admissionChecks: [{name: quota}]}}",
    ),
    "a dropped field": ("AdmissionCheck", "spec: {retryDelayMinutes: 15}", "spec: {}"),
    "an empty priority class": ("Workload", "spec: {priorityClassSource: ''}", "spec: {}"),
}


def of(version, kind, text):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": "x"}} | yaml.safe_load(text)


@pytest.mark.parametrize("case", BOTH_WAYS | UPWARDS)
def test_v1beta1_becomes_v1beta2_and_is_left_untouched(case):
    kind, old, new = (BOTH_WAYS | UPWARDS)[case]
    given = of(V1BETA1, kind, old)
    assert converted(given, V1BETA2) == of(V1BETA2, kind, new)
    assert given == of(V1BETA1, kind, old)


@pytest.mark.parametrize("case", BOTH_WAYS)
def test_v1beta2_becomes_v1beta1(case):
    kind, old, new = BOTH_WAYS[case]
    assert converted(of(V1BETA2, kind, new), V1BETA1) == of(V1BETA1, kind, old)


@pytest.mark.parametrize(
    ("kind", "text", "field"),
    [
        ("ClusterQueue", "spec: {cohort: a, cohortName: b}", "spec.cohort"),
        (
            "ClusterQueue",
            "spec: {admissionChecks: [a], admissionChecksStrategy: {admissionChecks: [{name: b}]}}",
            "spec.admissionChecks",
        ),
        ("ClusterQueue", "spec: [cohort]", "spec"),
        ("Workload", "spec: {priorityClassName: high}", "spec.priorityClassName"),
    ],
)
def test_what_cannot_be_converted_is_named_and_not_dropped(kind, text, field):
    (manifest,) = read_manifests(yaml.safe_dump(of(V1BETA1, kind, text)).encode(), "old.yaml")
    with pytest.raises(InvalidInput) as refusal:
        validate(manifest)
    assert field in [problem.field for problem in refusal.value.problems]


@pytest.mark.parametrize("placement", ["domains: 3", "domains: [{values: 1}]", "slices: [{}]"])
@pytest.mark.parametrize(("source", "target"), [(V1BETA1, V1BETA2), (V1BETA2, V1BETA1)])
def test_a_malformed_placement_is_never_an_error(placement, source, target):
    given = of(source, "Workload", "status: " + PLACED % placement)
    assert converted(deepcopy(given), target)["status"] == given["status"]
