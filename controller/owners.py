"""Which owner may be deleted along with its Workload.

Whoever writes a Workload names its owner, and must not get just anything deleted with Muster's rights.
"""

from dataclasses import replace

from controller.jobs.fields import labels_of
from controller.jobs.ownership import workload_key
from controller.native.versions import COMPOSITE, V1BETA1
from controller.pods.parents import GANGS
from crds import labels
from crds.job_kinds import DEFAULT_QUEUE, JOBS, is_its_job
from crds.kinds import POD, Body, Kind
from crds.meta import OwnerReference
from crds.workload import Workload

_PARENTS = {gangs.kind.name: gangs for gangs in GANGS}
_QUEUED_KINDS = (*JOBS, POD, *(gangs.kind for gangs in GANGS), V1BETA1.pod_group, COMPOSITE)


def queued_kind(owner: OwnerReference) -> Kind | None:
    group, _, version = owner.api_version.rpartition("/")
    named = (kind for kind in _QUEUED_KINDS if (kind.group, kind.name) == (group, owner.kind))
    kind = next(named, None) if is_its_job(owner.kind, owner.controller) else None
    return kind and replace(kind, version=version)


def asked_for(workload: Workload, kind: Kind, owner: Body) -> bool:
    """Whether the owner itself leads to this Workload: to its name, and to its queue."""
    if labels_of(owner).get(labels.QUEUE_NAME, DEFAULT_QUEUE) != workload.spec.queue_name:
        return False
    if gangs := _PARENTS.get(kind.name):
        return workload.key.name in gangs.workload_names(owner)
    return workload.key == workload_key(kind, owner)
