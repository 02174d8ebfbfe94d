"""The pods that `--tpu` and `--topology` stand for."""

from typing import NamedTuple

from cli.errors import CommandFailed, Exit
from crds.tpu import TpuLabels
from placement.tpu.generations import GENERATIONS, Shape


class Slices(NamedTuple):
    chips: int
    per_node: int
    node_selector: dict[str, str]


def slices_for(tpu: str, topology: str, chips: int | None, per_node: int | None) -> Slices:
    labels = {name.lower(): label for label, each in GENERATIONS.items() for name in (label, each.name)}
    if (label := labels.get(tpu.lower())) is None:
        known = ", ".join(each.name for each in GENERATIONS.values())
        raise _mistake(f"--tpu: there is no generation {tpu!r}; use one of {known}, or -f FILE.")
    generation, shape = GENERATIONS[label], Shape.parse(topology)
    if shape is None or not (sizes := generation.node_sizes(shape)):
        shapes = generation.describe_shapes()
        raise _mistake(f"--topology: {generation.name} has no shape {topology!r}; use {shapes}.")
    if per_node and per_node not in sizes:
        choices = " or ".join(map(str, sizes))
        raise _mistake(f"--per-node: a node of a {generation.name} {shape} slice has {choices} chips.")
    if chips and chips % shape.chips:
        raise _mistake(f"--tpus: a {shape} slice has {shape.chips} chips; give a multiple, or leave it out.")
    keys = TpuLabels()
    return Slices(
        chips or shape.chips, per_node or sizes[0], {keys.generation: label, keys.shape: str(shape)}
    )


def _mistake(message: str) -> CommandFailed:
    return CommandFailed(message, Exit.BAD_INPUT)
