"""A seeded fleet of 8-GPU nodes, partly filled with single pods and gangs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from crds.core import Node
from crds.labels import HOSTNAME
from placement.cluster import Cluster, Layer, Load, TopologyView
from placement.groups import PodGroup, load_of

GPU = "nvidia.com/gpu"
BLOCK, RACK = "block", "rack"
LEVELS = (BLOCK, RACK, HOSTNAME)
GPUS_PER_NODE = 8
NODES_PER_RACK = 16
NODES_PER_BLOCK = 256

_ALLOCATABLE = {GPU: str(GPUS_PER_NODE), "cpu": "128", "memory": "1024Gi", "pods": "110"}
_PRIORITIES = (0, 0, 0, 100, 100, 1000)
_GANG_NODES = (1, 1, 1, 2, 2, 4, 4, 8, 16)
_POD_GPUS = (1, 1, 1, 2, 2, 4)
_SHARE_OF_GANGS = 0.25


@dataclass(frozen=True, slots=True)
class Running:
    name: str
    load: Load
    priority: int
    gpus: int
    running_seconds: int


@dataclass(frozen=True, slots=True)
class Fleet:
    cluster: Cluster
    view: TopologyView
    running: list[Running]


def ready_node(name: str, labels: Mapping[str, str], allocatable: Mapping[str, str]) -> Node:
    return Node.model_validate(
        {
            "metadata": {"name": name, "labels": {**labels, HOSTNAME: name}},
            "status": {"allocatable": allocatable, "conditions": [{"type": "Ready", "status": "True"}]},
        }
    )


def requests(gpus: int) -> tuple[tuple[str, int], ...]:
    """What a pod of the fleet asks for: 12 cores and 96 GiB with each GPU."""
    return (("cpu", gpus * 12_000), ("memory", gpus * 96 * 2**30), (GPU, gpus))


def fleet(nodes: int, fullness: float, seed: int) -> Fleet:
    """`fullness` of the GPUs are in use. The idle nodes are scattered, and hold about half of the rest."""
    random = Random(seed)
    cluster = Cluster()
    names = [f"n{index:06}" for index in range(nodes)]
    for index, name in enumerate(names):
        labels = {BLOCK: f"b{index // NODES_PER_BLOCK:03}", RACK: f"r{index // NODES_PER_RACK:04}"}
        cluster.set_node(ready_node(name, labels, _ALLOCATABLE))
    jobs = list(_filling(names, random))
    # Jobs end at random, which is what fragments a real fleet.
    random.shuffle(jobs)
    running: list[Running] = []
    gpus_left = round(nodes * GPUS_PER_NODE * fullness)
    for hosts, gpus in jobs:
        if (total := gpus * len(hosts)) <= gpus_left:
            gpus_left -= total
            name = f"job-{len(running)}"
            load = load_of(PodGroup(name, len(hosts), requests(gpus)), [(host, 1) for host in hosts])
            cluster.charge(load, Layer.BOTH)
            running.append(Running(name, load, random.choice(_PRIORITIES), total, random.randrange(86_400)))
    return Fleet(cluster, cluster.view(LEVELS, {}), running)


def _filling(names: list[str], random: Random) -> Iterator[tuple[list[str], int]]:
    """Jobs that use every GPU, each as its nodes and the GPUs that it has on each."""
    start = 0
    while start < len(names):
        is_gang = random.random() < _SHARE_OF_GANGS
        hosts = names[start : start + (random.choice(_GANG_NODES) if is_gang else 1)]
        start += len(hosts)
        free = GPUS_PER_NODE
        while free:
            gpus = free if is_gang else random.choice([size for size in _POD_GPUS if size <= free])
            free -= gpus
            yield hosts, gpus
