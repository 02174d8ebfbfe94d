"""Times the search for victims. Every running Workload is a candidate, and no gang fits without evictions."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from time import process_time

from benchmarks.fleet import BLOCK, GPU, GPUS_PER_NODE, NODES_PER_RACK, RACK, Fleet, Running, fleet, requests
from benchmarks.timing import median_ms
from placement.answers import Placed
from placement.clearing.search import Candidate, Clearing, NoRoom, cheapest_room
from placement.cluster import Layer
from placement.groups import Gang, GroupTree, PodGroup, Slice, load_of, resources_of
from placement.search import place

_RUNS = {5000: 7, 50_000: 3}


def _spoil_idle_racks(busy: Fleet) -> None:
    """Start one small pod in each idle rack, or a gang of one rack would need no victim."""
    rack = PodGroup("rack", NODES_PER_RACK, requests(GPUS_PER_NODE), required=RACK)
    while isinstance(placed := place(busy.view, rack, Layer.BOTH), Placed):
        node, _ = placed.pods[rack.name][0]
        load = load_of(PodGroup("pod", 1, requests(1)), [(node, 1)])
        busy.cluster.charge(load, Layer.BOTH)
        busy.running.append(Running(f"pod-on-{node}", load, 100, 1, len(busy.running)))


def _beyond_the_room(busy: Fleet, group: PodGroup, step: int) -> PodGroup:
    """The group, grown until it no longer fits, and then by one more step."""
    while isinstance(place(busy.view, group, Layer.BOTH), Placed):
        group = replace(group, count=group.count + step)
    return replace(group, count=group.count + step)


def _cases(busy: Fleet) -> Iterator[tuple[str, Gang, int]]:
    """Each gang, and the GPUs of quota that must be freed for it."""
    nodes = PodGroup("workers", 16, requests(GPUS_PER_NODE))
    yield "16 whole nodes in a rack", replace(nodes, required=RACK), 0
    yield "128 whole nodes in a block", replace(nodes, count=128, required=BLOCK), 0
    yield "the same, and 512 GPUs of quota", replace(nodes, count=128, required=BLOCK), 512
    yield "8 slices of 16 nodes, a rack each", replace(nodes, count=128, slices=(Slice(RACK, 16),)), 0
    unlike = ((96, 8), (48, 4), (32, 2), (16, 1))
    groups = tuple(PodGroup(f"set-{gpus}", count, requests(gpus)) for count, gpus in unlike)
    yield "4 unlike pod sets in a block", GroupTree("job", groups, required=BLOCK), 0
    large = _beyond_the_room(busy, nodes, 256)
    yield "whole nodes anywhere, over 256 more than are idle", large, 0
    halves = _beyond_the_room(busy, replace(nodes, requests=requests(4)), 256)
    yield "4-GPU pods anywhere, over 256 more than fit", halves, 0
    yield "17 whole nodes in a rack of 16", replace(nodes, count=17, required=RACK), 0


def _search(busy: Fleet, gang: Gang, quota: int, candidates: list[Candidate]) -> Clearing | NoRoom:
    room = busy.view.free_room(resources_of(gang), Layer.BOTH)
    needs: dict[Hashable, int] = {GPU: quota}
    return cheapest_room(busy.view, gang, room, candidates, needs=needs)


def _outcome(answer: Clearing | NoRoom) -> str:
    if isinstance(answer, NoRoom):
        return f"no room | - | {'yes' if answer.proved else 'no'}"
    gpus = sum(victim.accelerators for victim in answer.victims)
    return f"{len(answer.victims)} | {gpus} | {'yes' if answer.optimal else 'no'}"


def main() -> None:
    print("| Nodes | Candidates | Gang | Victims | GPUs evicted | Proved best | Median CPU ms |")
    print("|---|---|---|---|---|---|---|")
    for nodes, runs in _RUNS.items():
        busy = fleet(nodes, 0.7, seed=1)
        _spoil_idle_racks(busy)
        candidates = [
            Candidate(job.name, job.load, job.priority, job.gpus, job.running_seconds, {GPU: job.gpus})
            for job in busy.running
        ]
        for title, gang, quota in _cases(busy):
            search = partial(_search, busy, gang, quota, candidates)
            took = median_ms(search, runs, process_time)
            print(
                f"| {nodes} | {len(candidates)} | {title} | {_outcome(search())} | {took:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
