"""Builders of manifests, and tables of objects that break one rule each."""

import pytest
import yaml

from crds import kinds
from crds.errors import InvalidInput
from crds.manifests import Manifest, validate
from crds.registry import MODELS

KINDS = {kind.name: kind for kind in MODELS}


def body(kind, name="a", **spec):
    metadata = {"name": name} | ({"namespace": "default"} if kind.namespaced else {})
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, "spec": spec}


def group(flavor="h100", resource="cpu", **quota):
    resources = [{"name": resource, "nominalQuota": "8", **quota}]
    return {"coveredResources": [resource], "flavors": [{"name": flavor, "resources": resources}]}


def queue(*groups, name="a", **spec):
    return body(kinds.CLUSTER_QUEUE, name, resourceGroups=list(groups), **spec)


def flavor(**spec):
    return body(kinds.RESOURCE_FLAVOR, **spec)


def topology(*labels):
    return body(kinds.TOPOLOGY, levels=[{"nodeLabel": label} for label in labels])


def pod_set(name="main", count=4, resources=None, **fields):
    container = {"name": "c", "image": "pause", "resources": resources or {"requests": {"cpu": "1"}}}
    return {"name": name, "count": count, "template": {"spec": {"containers": [container]}}, **fields}


def workload(*pod_sets, name="a", **spec):
    return body(kinds.WORKLOAD, name, **{"queueName": "q", "podSets": list(pod_sets or [pod_set()]), **spec})


def reserved(given, **status):
    sets = [
        {"name": s["name"], "count": 4, "flavors": {"cpu": "h100"}, "resourceUsage": {"cpu": "4"}}
        for s in given["spec"]["podSets"]
    ]
    conditions = [{"type": name, "status": "True"} for name in ("QuotaReserved", "Admitted")]
    admission = {"clusterQueue": "cq", "podSetAssignments": sets}
    return given | {"status": {"conditions": conditions, "admission": admission, **status}}


def manifest(given):
    return Manifest(KINDS[given["kind"]], given, "in.yaml", 1)


def problems_of(given):
    try:
        validate(manifest(given))
    except InvalidInput as error:
        return error.problems
    return []


def kueue_examples(shared):
    return [
        document
        for path in sorted((shared / "kueue/examples").rglob("*.yaml"))
        if b"kueue.x-k8s.io/v1beta2" in (text := path.read_bytes())
        for document in yaml.safe_load_all(text)
        if document and document.get("kind") in KINDS and document["apiVersion"].endswith("/v1beta2")
    ]


def cases(table):
    return [pytest.param(*row, id=claim) for claim, row in table.items()]


QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"
REFUSED_BY_CRDS_TOO = {
    "a quota is not negative": (queue(group(nominalQuota="-1")), f"{QUOTA}.nominalQuota"),
    "nor is one written as a number": (queue(group(nominalQuota=-1)), f"{QUOTA}.nominalQuota"),
    "a quota is a quantity": (queue(group(nominalQuota="8GB")), f"{QUOTA}.nominalQuota"),
    "borrowing needs a cohort": (queue(group(borrowingLimit="1")), f"{QUOTA}.borrowingLimit"),
    "lending needs a parent": (
        body(kinds.COHORT, resourceGroups=[group(lendingLimit="1")]),
        f"{QUOTA}.lendingLimit",
    ),
    "a flavor lists every covered resource": (
        queue(group() | {"coveredResources": ["cpu", "memory"]}),
        "spec.resourceGroups[0].flavors[0].resources",
    ),
    "a strategy is one of two": (queue(queueingStrategy="FIFO"), "spec.queueingStrategy"),
    "a preference needs a full search": (
        queue(flavorFungibility={"preference": "BorrowingOverPreemption"}),
        "spec.flavorFungibility.preference",
    ),
    "preempting to borrow needs reclaiming": (
        queue(preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}),
        "spec.preemption.borrowWithinCohort.policy",
    ),
    "a topology flavor has labels": (flavor(topologyName="t"), "spec.nodeLabels"),
    "a taint has a known effect": (
        flavor(nodeTaints=[{"key": "a", "effect": "No"}]),
        "spec.nodeTaints[0].effect",
    ),
    "Equal needs a key": (flavor(tolerations=[{"value": "a"}]), "spec.tolerations[0].key"),
    "Exists takes no value": (
        flavor(tolerations=[{"operator": "Exists", "value": "a"}]),
        "spec.tolerations[0].value",
    ),
    "seconds need NoExecute": (
        flavor(tolerations=[{"key": "a", "tolerationSeconds": 1}]),
        "spec.tolerations[0].tolerationSeconds",
    ),
    "levels are unique": (topology("rack", "rack"), "spec.levels[1].nodeLabel"),
    "the host is last": (topology("kubernetes.io/hostname", "rack"), "spec.levels[0].nodeLabel"),
    "pod set names are unique": (workload(pod_set(), pod_set()), "spec.podSets[1].name"),
    "a count is not negative": (workload(pod_set(count=-1)), "spec.podSets[0].count"),
    "a count is not text": (workload(pod_set(count="4")), "spec.podSets[0].count"),
    "there are at most 18 pod sets": (workload(*(pod_set(f"s{i}") for i in range(19))), "spec.podSets"),
}
