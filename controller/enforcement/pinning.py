"""Which gated pod goes to which domain, and which pods no longer have a place. From the objects alone."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from admission.conditions import ADMITTED, EVICTED, FINISHED
from admission.tracked import holds_quota
from crds import labels
from crds.gang_annotations import PodsToStop
from crds.kinds import Body
from crds.topology_assignment import TopologyAssignment
from crds.workload import PodSet, Workload

Domain = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Release:
    pod: Body
    selector: dict[str, str]

    @property
    def patch(self) -> Body:
        gates = [gate for gate in self.pod["spec"]["schedulingGates"] if gate["name"] != labels.TOPOLOGY_GATE]
        return {
            "spec": {"schedulingGates": gates or None}
            | ({"nodeSelector": self.selector} if self.selector else {})
        }


@dataclass(frozen=True, slots=True)
class Removal:
    pod: Body
    why: str


@dataclass(frozen=True, slots=True)
class Host:
    node: str
    ready: bool


def steps_for(
    workload: Workload, pods: Sequence[Body], hosts: Mapping[str, Host]
) -> Iterator[Release | Removal]:
    """`hosts` has the nodes by hostname."""
    admission = workload.status.admission
    running = workload.holds(ADMITTED) and not (workload.holds(EVICTED) or workload.holds(FINISHED))
    if admission is None or not (running and holds_quota(workload)):
        return
    pod_sets = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets}
    order = PodsToStop.in_force(workload)
    live = [pod for pod in pods if pod.get("status", {}).get("phase") not in ("Succeeded", "Failed")]
    for given in admission.pod_set_assignments:
        own = [pod for pod in live if _labels(pod).get(labels.POD_SET) == given.name]
        if given.topology_assignment is None or given.name not in pod_sets:
            yield from (Release(pod, {}) for pod in own if _awaits_release(pod))
            continue
        ranks = _Ranks(workload, pod_sets[given.name])
        yield from _Places(given.topology_assignment, ranks, hosts).steps(own, order, given.name)


class _Ranks:
    def __init__(self, workload: Workload, pod_set: PodSet) -> None:
        self._request, self._count = pod_set.topology_request, pod_set.count
        self._offset = _number(pod_set.template.metadata.annotations.get(labels.POD_INDEX_OFFSET)) or 0
        group = self._request and self._request.pod_set_group_name
        # A group's leader and workers share one sequence of indexes, which the leader opens.
        mates = [
            each
            for each in workload.spec.pod_sets
            if each.topology_request and each.topology_request.pod_set_group_name == group
        ]
        if group and len(mates) == 2 and min(mates, key=lambda each: each.count) is not pod_set:
            labels_used = {each.topology_request and each.topology_request.pod_index_label for each in mates}
            self._offset += labels_used == {labels.WORKER_INDEX}

    def of(self, pod: Body) -> int | None:
        request = self._request
        if request is None or (index := _number(_labels(pod).get(request.pod_index_label or ""))) is None:
            return None
        if request.sub_group_index_label and request.sub_group_count:
            if (sub_group := _number(_labels(pod).get(request.sub_group_index_label))) is None:
                return None
            index += sub_group * (self._count // request.sub_group_count)
        return index - self._offset


class _Places:
    """One pod set's assignment, and the room left in it."""

    def __init__(self, assignment: TopologyAssignment, ranks: _Ranks, hosts: Mapping[str, Host]) -> None:
        self._levels, self._ranks, self._hosts = assignment.levels, ranks, hosts
        self._by_rank = [domain for domain, pods in assignment.domains() for _ in range(pods)]
        self._room = Counter(self._by_rank)
        self._by_host = self._levels[-1] == labels.HOSTNAME

    def steps(self, pods: list[Body], order: PodsToStop | None, pod_set: str) -> Iterator[Release | Removal]:
        going = order.pods.get(pod_set, {}) if order else {}
        for place in self._room if going else ():
            host = self._hosts.get(place[-1])
            self._room[place] -= going.get(host.node if host else place[-1], 0)
        pods = sorted(pods, key=self._order)
        pinned = [(pod, domain) for pod in pods if not _is_gated(pod) and (domain := self._domain_of(pod))]
        for pod, domain in sorted(pinned, key=lambda each: _is_stopping(each[0])):
            self._room[domain] -= 1
            if self._room[domain] < 0 and self._by_host and not _is_stopping(pod):
                told = order and domain in self._by_rank
                yield Removal(
                    pod, order.message if order and told else f"Node {domain[-1]} was taken from its Workload"
                )
        # A pod that is still stopping keeps its place for the one that replaces it.
        vacating = {
            self._ranks.of(pod) for pod, domain in pinned if _is_stopping(pod) and domain == self._own(pod)
        }
        yield from self._releases([pod for pod in pods if _awaits_release(pod)], vacating)

    def _releases(self, pods: list[Body], vacating: set[int | None]) -> Iterator[Release]:
        placed, homeless = [], []
        for pod in pods:
            if (own := self._own(pod)) and self._room[own] > 0:
                self._room[own] -= 1
                placed.append((pod, own))
            elif own is None or self._ranks.of(pod) not in vacating:
                homeless.append(pod)
        placed += zip(
            homeless, (domain for domain in self._room.elements() if self._is_usable(domain)), strict=False
        )
        for pod, domain in placed:
            if self._is_usable(domain):
                yield Release(pod, dict(zip(self._levels, domain, strict=True)))

    def _own(self, pod: Body) -> Domain | None:
        rank = self._ranks.of(pod)
        return self._by_rank[rank] if rank is not None and 0 <= rank < len(self._by_rank) else None

    def _is_usable(self, domain: Domain) -> bool:
        """A failed node is about to be replaced, and a released pod cannot be gated again."""
        return not self._by_host or (domain[-1] in self._hosts and self._hosts[domain[-1]].ready)

    def _domain_of(self, pod: Body) -> Domain | None:
        selector = pod["spec"].get("nodeSelector") or {}
        return (
            tuple(selector[level] for level in self._levels) if selector.keys() >= set(self._levels) else None
        )

    def _order(self, pod: Body) -> tuple[bool, int, str, str]:
        rank, metadata = self._ranks.of(pod), pod["metadata"]
        return rank is None, rank or 0, metadata.get("creationTimestamp", ""), metadata["name"]


def _labels(pod: Body) -> dict[str, str]:
    return pod["metadata"].get("labels") or {}


def _gates(pod: Body) -> set[str]:
    return {gate["name"] for gate in pod["spec"].get("schedulingGates") or ()}


def _is_gated(pod: Body) -> bool:
    return labels.TOPOLOGY_GATE in _gates(pod)


def _is_stopping(pod: Body) -> bool:
    return "deletionTimestamp" in pod["metadata"]


def _awaits_release(pod: Body) -> bool:
    return _is_gated(pod) and labels.ADMISSION_GATE not in _gates(pod) and not _is_stopping(pod)


def _number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 12 else None
