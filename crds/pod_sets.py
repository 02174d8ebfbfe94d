"""A Workload's pod sets, and what they ask of the topology."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from crds.errors import Problem
from crds.fields import Count, DnsLabel, Flag, Int32, LabelKey, Positive, repeats, stored
from crds.meta import Checked, Model
from crds.pods import PodSpec, PodTemplate
from crds.quantity import Quantity

_LAYERS = "podsetSliceRequiredTopologyConstraints"


class SliceConstraint(Model):
    """One layer of slices."""

    topology: LabelKey = Field(description="The level of which each slice takes one domain.")
    size: Positive = Field(description="The pods in a slice.")


class TopologyRequest(Checked):
    """How close together the pods must be. A level is named by its node label."""

    required: LabelKey | None = Field(None, description="All pods go in one domain of this level.")
    preferred: LabelKey | None = Field(None, description="One domain of this level if possible, else wider.")
    unconstrained: Flag | None = Field(None, description="The pods go wherever there is room.")
    pod_set_slice_required_topology: LabelKey | None = Field(
        None, description="The level of which each slice takes one domain."
    )
    pod_set_slice_size: Positive | None = Field(None, description="The pods in a slice.")
    podset_slice_required_topology_constraints: tuple[SliceConstraint, ...] = Field(
        (), max_length=3, description="Slices within slices, widest first."
    )
    pod_set_group_name: str | None = Field(
        None, max_length=256, description="Pod sets with the same name share one domain."
    )
    pod_index_label: str | None = Field(None, max_length=317, description="The label with a pod's index.")
    sub_group_index_label: str | None = Field(
        None, max_length=317, description="The label with its subgroup."
    )
    sub_group_count: Int32 | None = Field(None, description="The number of subgroups.")

    @property
    def slices(self) -> tuple[SliceConstraint, ...]:
        """The layers of slices, widest first, whichever way they were written."""
        if self.pod_set_slice_required_topology and self.pod_set_slice_size:
            return (
                SliceConstraint(topology=self.pod_set_slice_required_topology, size=self.pod_set_slice_size),
            )
        return self.podset_slice_required_topology_constraints

    def problems(self) -> Iterator[Problem]:
        if bool(self.required) + bool(self.preferred) + bool(self.unconstrained) > 1:
            yield Problem("", "sets more than one of required, preferred and unconstrained", "keep one")
        yield from self._slice_problems()
        if not self.pod_set_group_name:
            return
        if self.pod_set_group_name.isdecimal():
            yield Problem("podSetGroupName", "is a number", "use a name with a letter in it")
        if not (self.required or self.preferred):
            yield Problem("podSetGroupName", "has no level to share", "set required or preferred")
        if self.slices:
            yield Problem("podSetGroupName", "cannot be combined with slices", "remove one or the other")

    def _slice_problems(self) -> Iterator[Problem]:
        level, size = self.pod_set_slice_required_topology, self.pod_set_slice_size
        if level and not size:
            yield Problem("podSetSliceSize", "is missing", "set it, or remove podSetSliceRequiredTopology")
        if size and not level:
            yield Problem("podSetSliceRequiredTopology", "is missing", "set it, or remove podSetSliceSize")
        if layers := self.podset_slice_required_topology_constraints:
            if level or size:
                yield Problem(_LAYERS, "is set together with the single-slice fields", "keep one form")
            yield from repeats((f"{_LAYERS}[{i}].topology", layer.topology) for i, layer in enumerate(layers))


class PodSet(Checked):
    """A number of identical pods."""

    name: Annotated[DnsLabel, stored("main")] = Field("main", description="Unique within the Workload.")
    count: Annotated[Count, stored(1)] = Field(1, description="How many pods.")
    min_count: Positive | None = Field(None, description="The fewest pods worth admitting; all if unset.")
    template: PodTemplate = Field(description="The pod template.")
    topology_request: TopologyRequest | None = None

    def problems(self) -> Iterator[Problem]:
        if self.min_count is not None and self.min_count > self.count:
            yield Problem("minCount", f"{self.min_count} is above the count of {self.count}", "lower it")
        if self.topology_request:
            yield from _uneven_slices(self.topology_request, self.count)
        for path, amounts in _amounts(self.template.spec):
            for resource, amount in amounts.items():
                if resource == "pods":
                    yield Problem(f"template.spec.{path}.pods", "is counted by the queue", "remove it")
                elif amount.value.numerator < 0:
                    yield Problem(
                        f"template.spec.{path}.{resource}", f"{amount} is negative", "use 0 or more"
                    )


def _uneven_slices(request: TopologyRequest, pods: int) -> Iterator[Problem]:
    for index, layer in enumerate(request.slices):
        if pods % layer.size:
            field = "podSetSliceSize" if request.pod_set_slice_size else f"{_LAYERS}[{index}].size"
            yield Problem(
                f"topologyRequest.{field}",
                f"{pods} pods do not make whole slices of {layer.size}",
                f"choose a size that divides {pods}",
            )
        pods = layer.size


def _amounts(pod: PodSpec) -> Iterator[tuple[str, dict[str, Quantity]]]:
    for field, containers in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        for index, container in enumerate(containers):
            yield f"{field}[{index}].resources.requests", container.resources.requests
            yield f"{field}[{index}].resources.limits", container.resources.limits
    if pod.resources:
        yield "resources.requests", pod.resources.requests
        yield "resources.limits", pod.resources.limits
    yield "overhead", pod.overhead
