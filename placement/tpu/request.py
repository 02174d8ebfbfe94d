"""What a group of TPU pods asks for, read from its pod template and its flavor, and checked."""

from collections.abc import Mapping
from dataclasses import dataclass

from crds.errors import shown
from crds.pods import NodeSelectorTerm
from crds.tpu import TpuLabels
from placement.groups import NodeFilter, PodGroup
from placement.tpu.generations import CUBE, GENERATIONS, MULTI_HOST_CHIPS, BadShape, Generation, Shape


@dataclass(frozen=True, slots=True)
class TpuRequest:
    chips: int
    """Per pod."""
    generation: Generation | None
    """None if it is not named, or is newer than the table."""
    shape: Shape | None
    """Of each of the job's slices."""
    node_shape: Shape | None
    """Of the slices that the nodes were created as. It differs for a sub-slice and for joined cubes."""


def read_request(
    group: PodGroup, annotations: Mapping[str, str], flavor_labels: Mapping[str, str], keys: TpuLabels
) -> TpuRequest:
    def named(key: str) -> str | None:
        return pinned_value(group.nodes, key) or flavor_labels.get(key)

    node_shape = _parsed(named(keys.shape), keys.shape)
    request = TpuRequest(
        chips=group.demand[keys.resource],
        generation=GENERATIONS.get(named(keys.generation) or ""),
        shape=_parsed(annotations.get(keys.shape_annotation), keys.shape_annotation) or node_shape,
        node_shape=node_shape,
    )
    if request.shape is None:
        _check_fits_a_node(request, keys)
    else:
        _check_chips(request, request.shape, keys)
        _check_source(request.shape, node_shape, keys)
        _check_count(group.count, request.shape, request.chips)
    return request


def pinned_value(nodes: NodeFilter, key: str) -> str | None:
    """The one value of a label that the filter accepts, if there is only one."""
    if selected := dict(nodes.selector).get(key):
        return selected
    values = {_only_value(term, key) for term in nodes.terms}
    return values.pop() if len(values) == 1 else None


def _only_value(term: NodeSelectorTerm, key: str) -> str | None:
    lists = [set(each.values) for each in term.match_expressions if (each.key, each.operator) == (key, "In")]
    values = set.intersection(*lists) if lists else set()
    return values.pop() if len(values) == 1 else None


def _parsed(text: str | None, key: str) -> Shape | None:
    if text is None:
        return None
    if shape := Shape.parse(text):
        return shape
    raise BadShape(f"{key} is {shown(text)}, which is not a TPU shape; write it like 4x8 or 4x4x8")


def _check_fits_a_node(request: TpuRequest, keys: TpuLabels) -> None:
    if generation := request.generation:
        most = max(shape.chips for shape in generation.single_host)
        if request.chips > most:
            raise BadShape(
                f"each pod requests {request.chips} {keys.resource}, but a {generation.name} node has at "
                f"most {most}; request {MULTI_HOST_CHIPS} in each of several pods and select {keys.shape}"
            )


def _check_chips(request: TpuRequest, shape: Shape, keys: TpuLabels) -> None:
    asked = f"each pod requests {request.chips} {keys.resource}"
    if generation := request.generation:
        sizes = generation.node_sizes(shape)
        if not sizes:
            raise BadShape(f"{generation.name} has no shape {shape}; use {generation.describe_shapes()}")
        if request.chips not in sizes:
            choices = " or ".join(map(str, sizes))
            raise BadShape(
                f"{asked}, but a pod takes all the chips of a {generation.name} {shape} node; "
                f"request {choices}"
            )
    elif shape.chips % request.chips or request.chips < shape.chips <= MULTI_HOST_CHIPS:
        raise BadShape(
            f"{asked}, which does not fill the nodes of a {shape} slice; request the chips of one node, "
            f"usually {min(shape.chips, MULTI_HOST_CHIPS)}"
        )


def _check_source(shape: Shape, node_shape: Shape | None, keys: TpuLabels) -> None:
    if node_shape and not shape.fits_in(node_shape) and not (node_shape == CUBE and shape.is_whole_cubes):
        raise BadShape(
            f"{keys.shape_annotation} asks for {shape}, which is not a part of the {node_shape} slices that "
            f"{keys.shape} selects; ask for a shape within {node_shape}, or select larger slices"
        )


def _check_count(count: int, shape: Shape, chips: int) -> None:
    hosts = shape.chips // chips
    if count % hosts:
        raise BadShape(
            f"a {shape} slice takes {hosts} pods of {chips} chips, but the pod count is {count}; "
            f"set it to {hosts}, or to a multiple of {hosts} for several slices"
        )
