"""The nodes that each kind of TPU request may use, as node selector terms."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

from crds.pods import NodeSelectorRequirement, NodeSelectorTerm
from crds.tpu import SHAPE_PLACEHOLDER, TpuLabels
from placement.groups import PodGroup
from placement.tpu.generations import CUBE, EIGHT_CHIP_MACHINES, MULTI_HOST_CHIPS, Shape

Clause = tuple[NodeSelectorRequirement, ...]
"""Requirements that a node must meet together."""

_USABLE_CUBES = ("HEALTHY", "DEGRADED")
_BROKEN_CUBES = ("UNHEALTHY", "INCOMPLETE")
_ONE_OR_TWO_NODES = Shape((2, 4))
_SMALL_SHAPES = [Shape(sides) for axes in (2, 3) for sides in product((1, 2, 4), repeat=axes)]


def narrowed(group: PodGroup, *clauses: Clause) -> PodGroup:
    """The group on only those of its nodes that meet one of the clauses."""
    if not all(clauses):
        return group
    # An empty term matches no node, and must not come to match some.
    terms = [term for term in group.nodes.terms if term.match_expressions or term.match_fields]
    if group.nodes.terms and not terms:
        return group
    joined = tuple(
        NodeSelectorTerm(match_expressions=term.match_expressions + clause, match_fields=term.match_fields)
        for term in terms or [NodeSelectorTerm()]
        for clause in clauses
    )
    return replace(group, nodes=replace(group.nodes, terms=joined))


def part_label(shape: Shape, keys: TpuLabels) -> str:
    """The label whose value names one wired part of this shape."""
    template = keys.sub_slice if len(shape.sides) == 2 else keys.partition
    return template.replace(SHAPE_PLACEHOLDER, str(shape))


@lru_cache(maxsize=64)
def outside_multi_host_slices(chips: int, keys: TpuLabels) -> tuple[Clause, ...]:
    # A node that has room for the pod, in a slice no larger than the pod, is that whole slice.
    single = [shape for shape in _SMALL_SHAPES if shape.chips <= max(chips, MULTI_HOST_CHIPS)]
    return (
        (_test(keys.shape, "DoesNotExist"), _test(part_label(CUBE, keys), "DoesNotExist")),
        (_test(keys.shape, "In", *single),),
        (_test(keys.shape, "In", _ONE_OR_TWO_NODES), _test(keys.machine_type, "In", *EIGHT_CHIP_MACHINES)),
    )


def of_shapes(shapes: list[Shape], keys: TpuLabels) -> Clause:
    return (_test(keys.shape, "In", *shapes),)


def sound_hosts(shape: Shape, keys: TpuLabels) -> Clause:
    """Leaves out the nodes that bear a multi-host shape, yet cannot serve in one."""
    if shape == _ONE_OR_TWO_NODES:
        return (_test(keys.machine_type, "NotIn", *EIGHT_CHIP_MACHINES),)
    return (_test(keys.cube_state, "NotIn", *_BROKEN_CUBES),) if shape.is_whole_cubes else ()


def in_parts(shape: Shape, keys: TpuLabels) -> Clause:
    return (_test(part_label(shape, keys), "Exists"),)


def usable_cubes(keys: TpuLabels) -> Clause:
    return (_test(keys.cube_state, "In", *_USABLE_CUBES),)


def not_joined(keys: TpuLabels) -> Clause:
    return (_test(keys.dynamic_slice, "DoesNotExist"),)


def _test(key: str, operator: str, *values: object) -> NodeSelectorRequirement:
    return NodeSelectorRequirement(key=key, operator=operator, values=tuple(map(str, values)))
