"""An admitted Workload `w` and its gated pods."""

from crds import labels as keys
from crds.topology_assignment import TopologyAssignment
from tests.support.builders import manifest, workload

INDEX = "batch.kubernetes.io/job-completion-index"
MOMENT = "2030-01-01T00:00:00Z"


def admitted(request=None, **pods_by_host):
    count = sum(pods_by_host.values()) or 1
    body = workload("w", count=count, topology={"podIndexLabel": INDEX, **(request or {})}, cpu=1)
    given = {"name": "main", "count": count}
    if pods_by_host:
        domains = [((host,), pods) for host, pods in pods_by_host.items()]
        given["topologyAssignment"] = TopologyAssignment.of((keys.HOSTNAME,), domains).to_body()
    conditions = [
        {"type": type, "status": "True", "lastTransitionTime": MOMENT}
        for type in ("QuotaReserved", "Admitted")
    ]
    return body | {
        "status": {"conditions": conditions, "admission": {"clusterQueue": "q", "podSetAssignments": [given]}}
    }


def gated_pod(name, rank=None, on=None, phase="Pending", stopping=False, labels=None):
    """With `on`, it has been released onto that host."""
    spec = (
        {"nodeSelector": {keys.HOSTNAME: on}} if on else {"schedulingGates": [{"name": keys.TOPOLOGY_GATE}]}
    )
    body = manifest("Pod", name, "v1", containers=[{"name": "main", "image": "pause"}], **spec)
    body["metadata"] |= {
        "labels": {keys.POD_SET: "main", **({} if rank is None else {INDEX: str(rank)}), **(labels or {})},
        "annotations": {keys.WORKLOAD: "w"},
        **({"deletionTimestamp": MOMENT} if stopping else {}),
    }
    return body | {"status": {"phase": phase}}
