"""Quotas and fair-sharing weights, which ClusterQueues and Cohorts state alike."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Annotated

from pydantic import Field

from crds.errors import Problem
from crds.fields import Amount, Keyed, LabelKey, Name, cel, repeats, rule, stored
from crds.meta import Checked, Model
from crds.quantity import Quantity

_MAX_PAIRS = 512
_MAX_NAMES = 256


class ResourceQuota(Model):
    """The quota for one resource of one flavor."""

    name: LabelKey = Field(description="The resource, such as cpu or nvidia.com/gpu.")
    nominal_quota: Amount = Field(description="How much is owned.")
    borrowing_limit: Amount | None = Field(None, description="The most to borrow; unlimited if unset.")
    lending_limit: Amount | None = Field(None, description="The most to lend; everything if unset.")


class FlavorQuotas(Model):
    """The quotas of one flavor."""

    name: Name = Field(description="The ResourceFlavor.")
    resources: Annotated[tuple[ResourceQuota, ...], Keyed("name")] = Field(
        min_length=1, max_length=64, description="One quota for each covered resource, in the same order."
    )


class ResourceGroup(Checked):
    """Resources that a pod set takes from one and the same flavor."""

    covered_resources: tuple[LabelKey, ...] = Field(min_length=1, max_length=64, description="Their names.")
    flavors: Annotated[tuple[FlavorQuotas, ...], Keyed("name")] = Field(
        min_length=1, max_length=64, description="The flavors, in the order in which they are tried."
    )

    def problems(self) -> Iterator[Problem]:
        for index, flavor in enumerate(self.flavors):
            listed = tuple(quota.name for quota in flavor.resources)
            if listed != self.covered_resources:
                yield Problem(
                    f"flavors[{index}].resources",
                    f"lists {', '.join(listed)} but the group covers {', '.join(self.covered_resources)}",
                    "list exactly the coveredResources, in the same order",
                )
        if (pairs := len(self.flavors) * len(self.covered_resources)) > _MAX_PAIRS:
            yield Problem("flavors", f"holds {pairs} quotas", f"keep to {_MAX_PAIRS} in one group")


_COVERS = rule(
    "self.flavors.all(f, size(f.resources) == size(self.coveredResources))",
    "every flavor must list exactly the coveredResources",
)
ResourceGroups = Annotated[
    tuple[Annotated[ResourceGroup, cel(_COVERS)], ...],
    Field(max_length=16, description="The quotas. A resource or a flavor belongs to one group only."),
]


def quotas_of(groups: tuple[ResourceGroup, ...]) -> Iterator[tuple[str, ResourceQuota]]:
    """Every quota, with its path."""
    for g, group in enumerate(groups):
        for f, flavor in enumerate(group.flavors):
            for r, quota in enumerate(flavor.resources):
                yield f"resourceGroups[{g}].flavors[{f}].resources[{r}]", quota


def group_problems(groups: tuple[ResourceGroup, ...], parent_field: str, parent: str) -> Iterator[Problem]:
    resources = [
        (f"resourceGroups[{g}].coveredResources[{r}]", name)
        for g, group in enumerate(groups)
        for r, name in enumerate(group.covered_resources)
    ]
    flavors = [
        (f"resourceGroups[{g}].flavors[{f}].name", flavor.name)
        for g, group in enumerate(groups)
        for f, flavor in enumerate(group.flavors)
    ]
    for noun, names in (("resources", resources), ("flavors", flavors)):
        yield from repeats(names)
        if len(names) > _MAX_NAMES:
            yield Problem("resourceGroups", f"names {len(names)} {noun}", f"keep to {_MAX_NAMES}")
    if parent:
        return
    for path, quota in quotas_of(groups):
        for field, limit in (
            ("borrowingLimit", quota.borrowing_limit),
            ("lendingLimit", quota.lending_limit),
        ):
            if limit is not None:
                yield Problem(
                    f"{path}.{field}", "has no cohort to apply to", f"set spec.{parent_field}, or remove it"
                )


def limits_need(parent_field: str) -> dict[str, str]:
    return rule(
        f"has(self.{parent_field}) && self.{parent_field} != '' || !has(self.resourceGroups)"
        " || self.resourceGroups.all(g, g.flavors.all(f, f.resources.all(r,"
        " !has(r.borrowingLimit) && !has(r.lendingLimit))))",
        f"borrowingLimit and lendingLimit need a {parent_field}",
    )


class FairSharing(Checked):
    """The claim on spare capacity, relative to others."""

    weight: Annotated[Amount, stored(1)] = Field(
        Quantity.parse(1), description="A larger weight earns a larger share; 0 always goes last."
    )

    def problems(self) -> Iterator[Problem]:
        if 0 < self.weight.value <= Fraction(1, 10**9):
            yield Problem("weight", f"{self.weight} is too small", "use 0, or more than 1n")
