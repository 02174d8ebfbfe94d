import pytest

from crds import kinds
from crds.updates import update_problems
from tests.support.resources import KINDS, body, cases, flavor, pod_set, reserved, topology, workload


def classed(group, kind, name):
    return workload(priority=1, priorityClassRef={"group": group, "kind": kind, "name": name})


def checked(state, **labels):
    updates = [{"name": "main", "labels": labels}]
    return reserved(workload(), admissionChecks=[{"name": "c", "state": state, "podSetUpdates": updates}])


OWN, PODS = ("kueue.x-k8s.io", "WorkloadPriorityClass"), ("scheduling.k8s.io", "PriorityClass")
RUNNING = reserved(workload())
MOVED = RUNNING["status"]["admission"] | {"clusterQueue": "other"}
UPDATES = {
    "a plain flavor may change": (flavor(nodeLabels={"a": "1"}), flavor(nodeLabels={"a": "2"}), None),
    "a topology flavor may not": (
        flavor(topologyName="t", nodeLabels={"a": "1"}),
        flavor(topologyName="t", nodeLabels={"a": "2"}),
        "spec.nodeLabels",
    ),
    "levels are frozen": (topology("a"), topology("b"), "spec.levels"),
    "a LocalQueue stays put": (
        body(kinds.LOCAL_QUEUE, clusterQueue="a"),
        body(kinds.LOCAL_QUEUE, clusterQueue="b"),
        "spec.clusterQueue",
    ),
    "a check keeps its controller": (
        body(kinds.ADMISSION_CHECK, controllerName="a"),
        body(kinds.ADMISSION_CHECK, controllerName="b"),
        "spec.controllerName",
    ),
    "a waiting workload may change": (workload(), workload(pod_set(count=9), queueName="b"), None),
    "a running one may shrink or stop": (RUNNING, workload(pod_set(count=2), priority=3, active=False), None),
    "it may not grow": (RUNNING, workload(pod_set(count=5)), "spec.podSets"),
    "it may not ask for more": (
        RUNNING,
        workload(pod_set(resources={"requests": {"cpu": 2}})),
        "spec.podSets",
    ),
    "respelling a quantity is no change": (
        RUNNING,
        workload(pod_set(resources={"requests": {"cpu": "1000m"}})),
        None,
    ),
    "it keeps its queue": (RUNNING, workload(queueName="b"), "spec.queueName"),
    "it keeps its limit": (
        RUNNING,
        workload(maximumExecutionTimeSeconds=9),
        "spec.maximumExecutionTimeSeconds",
    ),
    "its own class may be renamed": (reserved(classed(*OWN, "a")), classed(*OWN, "b"), None),
    "its pods' class may not": (reserved(classed(*PODS, "a")), classed(*PODS, "b"), "spec.priorityClassRef"),
    "its admission is not edited": (RUNNING, reserved(workload(), admission=MOVED), "status.admission"),
    "reclaimed pods stay so": (
        reserved(workload(), reclaimablePods=[{"name": "main", "count": 1}]),
        RUNNING,
        "status.reclaimablePods",
    ),
    "a check may add updates as it passes": (checked("Pending"), checked("Ready", a="1"), None),
    "but not afterwards": (
        checked("Ready"),
        checked("Ready", a="1"),
        "status.admissionChecks[0].podSetUpdates",
    ),
}


@pytest.mark.parametrize(("old", "new", "field"), cases(UPDATES))
def test_updates(old, new, field):
    assert [p.field for p in update_problems(KINDS[old["kind"]], old, new)] == ([field] if field else [])
