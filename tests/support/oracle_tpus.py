"""TPU fleets, and the wiring rules by which the oracle judges placements on them.

The rules read how each fleet was built, never its labels or anything in placement/tpu/.
"""

from dataclasses import dataclass, field, replace
from itertools import combinations, permutations
from math import prod
from random import Random

from crds.core import Node
from placement.groups import GroupTree, NodeFilter, PodGroup, Slice
from tests.support.placement_builders import HOST
from tests.support.placement_checks import leaves, placements, ranks_of, violations

TPU = "google.com/tpu"
GENERATION = "cloud.google.com/gke-tpu-accelerator"
SHAPE = "cloud.google.com/gke-tpu-topology"
POOL = "cloud.google.com/gke-nodepool"
BLOCK = "cloud.google.com/gce-topology-block"
CUBE = "cloud.google.com/gke-tpu-partition-4x4x4-id"
STATE = "cloud.google.com/gke-tpu-partition-4x4x4-state"
JOINED = "cloud.google.com/gke-tpu-slice"
ASKED = "cloud.google.com/gke-tpu-slice-topology"
V6E, V7X = "tpu-v6e-slice", "tpu7x"
_PARTS = {
    V6E: ("cloud.google.com/gke-tpu-slice-{}-id", ["2x4", "4x4", "4x8"]),
    V7X: ("cloud.google.com/gke-tpu-partition-{}-id", ["2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4"]),
}


def chips_of(shape):
    return prod(map(int, shape.split("x")))


@dataclass
class TpuFleet:
    nodes: list = field(default_factory=list)
    alone: dict = field(default_factory=dict)
    """Node -> its (shape, chips), for those in no multi-host slice. An ordinary node has no shape."""
    slices: list = field(default_factory=list)
    """(shape, nodes) of each multi-host slice."""
    parts: list = field(default_factory=list)
    """(shape, nodes) of each wired part of one."""
    cubes: list = field(default_factory=list)
    """(block, nodes) of each cube that may be joined."""
    broken: set = field(default_factory=set)

    def add_nodes(self, pool, size, chips, labels, block, racks):
        names = [f"{pool}-{index:02}" for index in range(size)]
        for index, name in enumerate(names):
            place = {HOST: name, POOL: pool, BLOCK: block, "rack": racks[index * len(racks) // size]}
            status = {
                "allocatable": {TPU: str(chips), "pods": "110"},
                "conditions": [{"type": "Ready", "status": "True"}],
            }
            body = {"metadata": {"name": name, "labels": place | labels(index)}, "status": status}
            self.nodes.append(Node.model_validate(body))
        return names

    def add_singles(self, pool, size, shape, *, block="a", racks="x"):
        """A pool of v6e nodes that are each a slice, or of ordinary nodes if there is no shape."""
        chips = chips_of(shape) if shape else 4
        labels = {
            GENERATION: V6E,
            SHAPE: shape,
            "node.kubernetes.io/instance-type": f"ct6e-standard-{chips}t",
        }
        names = self.add_nodes(pool, size, chips, lambda _: labels if shape else {}, block, racks)
        self.alone |= dict.fromkeys(names, (shape, chips))
        return self

    def add_slice(self, pool, shape, *, block="a", racks="x", state=None, joined=False):
        """A multi-host slice: a TPU7x cube if it has a state, else v6e."""
        generation, size = V7X if state else V6E, chips_of(shape) // 4
        template, shapes = _PARTS[generation]
        hosts = {part: chips_of(part) // 4 for part in shapes if chips_of(part) <= chips_of(shape)}
        common = {GENERATION: generation, SHAPE: shape} | ({STATE: state} if state else {})
        common |= {JOINED: "other"} if joined else {}

        # Parts interleave, so that neither names nor racks give the wiring away.
        def labels(index):
            return common | {template.format(p): f"{pool}-{index % (size // n)}" for p, n in hosts.items()}

        names = self.add_nodes(pool, size, 4, labels, block, racks)
        self.slices.append((shape, names))
        self.parts += [(p, names[i :: size // n]) for p, n in hosts.items() for i in range(size // n)]
        if state in ("HEALTHY", "DEGRADED") and not joined:
            self.cubes.append((block, names))
        if state in ("UNHEALTHY", "INCOMPLETE"):
            self.broken |= set(names)
        return self


@dataclass
class TpuCase:
    fleet: TpuFleet
    group: PodGroup
    levels: tuple
    used: dict
    shape: str | None
    annotations: dict
    flavor_labels: dict
    tree_levels: dict = field(default_factory=dict)
    """If there are any, the gang is a tree with these levels over two such groups."""

    @property
    def gang(self):
        pair = (self.group, replace(self.group, name="twin"))
        return GroupTree("pair", pair, **self.tree_levels) if self.tree_levels else self.group

    @property
    def chips(self):
        return dict(self.group.requests)[TPU]

    @property
    def nodes(self):
        wanted = self.flavor_labels.items()
        return [node for node in self.fleet.nodes if wanted <= node.metadata.labels.items()]


def wired_sets(case):
    """Every set of nodes that can serve as one slice of the shape asked for."""
    fleet, shape = case.fleet, case.shape
    singles = [[name] for name, kind in fleet.alone.items() if kind == (shape, case.chips)]
    if case.chips != 4:
        return singles
    if not case.annotations:
        return singles + [n for each, n in fleet.slices if each == shape and fleet.broken.isdisjoint(n)]
    if chips_of(shape) < 64:
        return singles + [names for each, names in fleet.parts if each == shape]
    joins = combinations(fleet.cubes, chips_of(shape) // 64)
    return [[n for _, names in cubes for n in names] for cubes in joins if len({b for b, _ in cubes}) == 1]


def tpu_faults(case, pods):
    ranks = [name for group in leaves(case.gang) for name in ranks_of(pods[group.name])]
    found = violations(case.nodes, case.levels, case.gang, pods, case.used)
    if case.shape is None:
        parted = [names for _, names in case.fleet.slices if 0 < len(set(names) & set(ranks)) < len(names)]
        return found + [f"only part of the slice of {names[0]} is taken" for names in parted]
    hosts = max(chips_of(case.shape) // case.chips, 1)
    wired = [sorted(names) for names in wired_sets(case)]
    runs = [ranks[first : first + hosts] for first in range(0, len(ranks), hosts)]
    return found + [f"{run} is not wired as {case.shape}" for run in runs if sorted(run) not in wired]


def any_tpu_placement(case):
    group = case.group
    if case.shape is None:
        together = [group.count] * (group.required == POOL) + [
            s.size for s in group.slices if s.level == POOL
        ]
        whole = [names for _, names in case.fleet.slices if len(names) in together and case.chips == 4]
        usable = set(case.fleet.alone).union(*whole) - case.fleet.broken
        ways = placements([n for n in case.nodes if n.metadata.name in usable], case.levels, group, case.used)
    else:
        slices = group.count * case.chips // chips_of(case.shape)
        idle = [names for names in wired_sets(case) if case.used.keys().isdisjoint(names)]
        each = [[(name, 1) for names in sets for name in names] for sets in permutations(idle, slices)]
        names = [leaf.name for leaf in leaves(case.gang)]
        ways = (dict(zip(names, choice, strict=True)) for choice in permutations(each, len(names)))
    return any(not tpu_faults(case, pods) for pods in ways)


def tpu_case(seed):
    rng = Random(f"tpu {seed}")
    has_cubes = rng.random() < 0.35
    fleet = _cubes(rng) if has_cubes else _flat_slices(rng)
    levels = rng.choice([(HOST,), (BLOCK, "rack", HOST), (BLOCK, POOL, HOST), (BLOCK, POOL, "rack", HOST)])
    if has_cubes:
        levels = rng.choice([levels, levels, (BLOCK, CUBE, HOST)])
        shape = rng.choice(["2x2x1", "2x2x2", "2x4x4", "4x4x4", "4x4x4", "4x4x8", "4x4x8", "4x4x12"])
        by_annotation = shape != "4x4x4" or rng.random() < 0.5
    else:
        shape = rng.choice([None, None, None, "2x2", "2x4", "2x4", "2x4", "4x4", "4x4", "4x8"])
        by_annotation = shape is not None and rng.random() < 0.4
    chips = rng.choice({None: [4, 4, 4, 4, 1, 8], "2x4": [4, 4, 8]}.get(shape, [4]))
    if by_annotation and shape == "2x4":
        chips = 4
    hosts = chips_of(shape) // chips if shape else rng.choice([1, 2, 2, 4])
    pods = hosts * rng.choice([1, 1, 2] if shape or hosts < 4 else [1]) + (rng.random() < 0.05)
    named = {GENERATION: V7X if has_cubes else V6E} if shape or rng.random() < 0.3 else {}
    named |= {SHAPE: shape} if shape and not by_annotation else {}
    on_flavor = {key: value for key, value in named.items() if rng.random() < 0.5}
    group = PodGroup(
        "main", pods, ((TPU, chips),), NodeFilter(tuple(sorted(named.items() - on_flavor.items())))
    )
    if levels[:-1] and rng.random() < (0.5 if shape else 0.8):
        level = POOL if POOL in levels and not shape else rng.choice(levels[:-1])
        group = replace(group, **rng.choice([{"required": level}, {"slices": (Slice(level, hosts),)}]))
    busy = rng.sample(fleet.nodes, rng.randint(0, 2))
    used = {node.metadata.name: {TPU: 1} for node in busy}
    case = TpuCase(fleet, group, levels, used, shape, {ASKED: shape} if by_annotation else {}, on_flavor)
    if shape and pods == hosts > 1 and levels[:-1] and rng.random() < 0.4:
        case.tree_levels = {rng.choice(["required", "exclusive"]): rng.choice(levels[:-1])}
    return case


def _where(rng):
    return {"block": rng.choice("aab"), "racks": rng.choice(["x", "y", "xy"])}


def _flat_slices(rng):
    fleet = TpuFleet()
    for index in range(rng.randint(3, 5)):
        fleet.add_slice(f"s{index}", rng.choice(["2x4", "2x4", "4x4", "4x4", "4x8"]), **_where(rng))
    for index, shape in enumerate(rng.sample([None, "2x2", "2x4", "2x4"], rng.randint(0, 2))):
        fleet.add_singles(f"p{index}", rng.randint(1, 3), shape, **_where(rng))
    return fleet


def _cubes(rng):
    fleet = TpuFleet()
    for index in range(rng.randint(3, 5)):
        state = rng.choice(["HEALTHY"] * 6 + ["DEGRADED", "DEGRADED", "UNHEALTHY", "INCOMPLETE", "UNSET"])
        fleet.add_slice(f"c{index}", "4x4x4", state=state, joined=rng.random() < 0.08, **_where(rng))
    return fleet
