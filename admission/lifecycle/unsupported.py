"""Warnings about fields without effect, as a condition: `kubectl apply` prints none of Muster's."""

from crds import kinds
from crds.manifests import Manifest, warnings
from crds.queues import ClusterQueue
from crds.workload import Workload

CONDITION = "muster.dev/Unsupported"
REASON = "FieldIgnored"


def warning_for(resource: Workload | ClusterQueue) -> str:
    """Empty if every field that is set has its effect."""
    if isinstance(resource, Workload):
        status = resource.status
        gated = resource.spec.preemption_gates or status.preemption_gates
        kind, suspect = kinds.WORKLOAD, bool(gated or status.cluster_name or status.nominated_cluster_names)
    else:
        kind, suspect = kinds.CLUSTER_QUEUE, resource.spec.concurrent_admission_policy is not None
    # Rebuilding the body is too slow to do for every Workload at every step.
    return ". ".join(warnings(Manifest(kind, resource.to_body()))) if suspect else ""
