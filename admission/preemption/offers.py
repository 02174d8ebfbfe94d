"""Running Workloads, and single pods of those that allow it, as candidates for clearing nodes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from admission.grants import Grant, PodsByNode, PodSetGrant
from admission.preemption.candidates import work_at_stake
from admission.state import State
from admission.tracked import Tracked
from crds.accelerators import is_accelerator, is_tpu
from placement.clearing.candidates import Candidate
from placement.groups import load_of


class Offers:
    def __init__(self, state: State, records: Sequence[Tracked], single_pods: bool) -> None:
        self.candidates: list[Candidate] = []
        self.spare_pods: dict[str, int] = {}
        self._records = {str(record.key): record for record in records}
        self._pods: dict[str, tuple[str, str]] = {}
        by_work = any(work_at_stake(state, record) is not None for record in records)
        for name, record in self._records.items():
            grant, running = record.lasting, record.started and not record.leaving
            seconds = (
                max(0, int(state.now - max(record.reserved_at, record.timing.saved_at))) + 1 if running else 0
            )
            # Where work is what counts, it takes the place of accelerators in the order of costs.
            weight = seconds if by_work else 1
            accelerators = grant.accelerators * weight if running else 0
            self.candidates.append(
                Candidate(name, grant.load, record.priority, accelerators, seconds, grant.usage, name)
            )
            if single_pods and running and record.demand.yields_single_pods and record.intact:
                self.candidates += self._single_pods(name, record, seconds, weight)

    def losses(self, chosen: Iterable[Candidate]) -> dict[Tracked, PodsByNode | None]:
        """For each Workload concerned, the pods that it loses, or None if it goes whole."""
        losses: dict[Tracked, PodsByNode | None] = {}
        for candidate in chosen:
            record = self._records[candidate.owner]
            if candidate.is_whole:
                losses[record] = None
            elif (pods := losses.setdefault(record, {})) is not None:
                pod_set, node = self._pods[candidate.name]
                pods.setdefault(pod_set, Counter())[node] += 1
        return losses

    def _single_pods(self, owner: str, record: Tracked, seconds: int, weight: int) -> Iterator[Candidate]:
        least = {each.name: each.pods.min_count or 1 for each in record.demand.pod_sets}
        pod_set = _divisible(record.lasting, least)
        if pod_set is None or pod_set.spot is None:
            return
        group = pod_set.spot.group
        self.spare_pods[owner] = pod_set.count - least[pod_set.name]
        frees = {pair: amount // pod_set.count for pair, amount in pod_set.usage.items()}
        accelerators = weight * sum(each for resource, each in group.requests if is_accelerator(resource))
        nodes = (node for node, pods in pod_set.spot.pods for _ in range(pods))
        for rank, node in enumerate(nodes):
            name = f"{owner}/{rank:06}"
            self._pods[name] = pod_set.name, node
            load = load_of(group, [(node, 1)])
            yield Candidate(name, load, record.priority, accelerators, seconds, frees, owner, is_whole=False)


def _divisible(grant: Grant, least: dict[str, int]) -> PodSetGrant | None:
    """The one pod set whose pods may go singly: the one with the most to spare. A slice is never broken."""
    divisible = [
        each
        for each in grant.pod_sets
        if each.spot and each.spot.by_host and each.spot.size == each.count > least.get(each.name, each.count)
        if not each.spot.group.slices and not any(map(is_tpu, each.spot.group.demand))
    ]
    return max(divisible, key=lambda each: each.count - least[each.name], default=None)
