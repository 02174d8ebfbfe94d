"""A Workload's needs, reduced to what admission reads, so that like Workloads are judged once."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakValueDictionary

from admission.pod_defaults import breaches, with_defaults
from admission.requests import in_units, pod_requests, quota_requests
from crds.configuration import Resources
from crds.core import LimitRange, RuntimeClass
from crds.workload import PodSet, TopologyRequest, Workload
from placement.groups import NodeFilter, PodGroup, Slice


@dataclass(frozen=True, slots=True)
class PodSetDemand:
    pods: PodGroup
    quota: tuple[tuple[str, int], ...]
    """Per pod, after exclusions and transformations."""
    min_count: int | None = None
    wants_topology: bool = False
    group: str | None = None

    @property
    def name(self) -> str:
        return self.pods.name

    @property
    def levels(self) -> set[str]:
        named = (self.pods.required, self.pods.preferred, *(each.level for each in self.pods.slices))
        return {level for level in named if level}


@dataclass(frozen=True, eq=False)
class Demand:
    """Interned: equal demands are one object."""

    pod_sets: tuple[PodSetDemand, ...]
    fault: str | None = None
    """Why its pods would be refused, whatever the quota."""

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(pod_set.pods.count for pod_set in self.pod_sets)


class Demands:
    def __init__(self, rules: Resources) -> None:
        self._rules = rules
        self._known: WeakValueDictionary[tuple[object, ...], Demand] = WeakValueDictionary()

    def of(
        self, workload: Workload, ranges: Sequence[LimitRange], runtimes: dict[str, RuntimeClass]
    ) -> Demand:
        done = {each.name: each.count for each in workload.status.reclaimable_pods}
        pod_sets, fault = [], None
        for index, pod_set in enumerate(workload.spec.pod_sets):
            spec = pod_set.template.spec
            spec = with_defaults(spec, ranges, runtimes.get(spec.runtime_class_name or ""))
            if not fault and (breach := next(breaches(spec, ranges), None)):
                fault = f"spec.podSets[{index}].template.spec.{breach}"
            requests = pod_requests(spec)
            count = max(0, pod_set.count - done.get(pod_set.name, 0))
            topology = pod_set.topology_request
            pod_sets.append(
                PodSetDemand(
                    _pod_group(pod_set, count, in_units(requests)),
                    in_units(quota_requests(requests, self._rules)),
                    pod_set.min_count if pod_set.min_count and pod_set.min_count < count else None,
                    wants_topology=_asks_for_topology(topology),
                    group=topology.pod_set_group_name if topology else None,
                )
            )
        return self._known.setdefault((*pod_sets, fault), Demand(tuple(pod_sets), fault))


def _asks_for_topology(request: TopologyRequest | None) -> bool:
    # Integrations fill in where ranks come from on every pod set, so the field's presence says nothing.
    return request is not None and bool(
        request.required or request.preferred or request.unconstrained or request.slices
    )


def _pod_group(pod_set: PodSet, count: int, requests: tuple[tuple[str, int], ...]) -> PodGroup:
    spec, request = pod_set.template.spec, pod_set.topology_request
    nodes = NodeFilter(tuple(sorted(spec.node_selector.items())), spec.required_node_terms, spec.tolerations)
    if request is None:
        return PodGroup(pod_set.name, count, requests, nodes)
    slices = tuple(Slice(each.topology, each.size) for each in request.slices)
    if slices:
        # Reclaimed pods can leave part of a slice, which still needs a domain of its own.
        count += -count % slices[0].size
    return PodGroup(pod_set.name, count, requests, nodes, request.required, request.preferred, slices)
