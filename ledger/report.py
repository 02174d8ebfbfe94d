"""Totals of the ledger, as the route and the command give them."""

from typing import Literal

from pydantic import Field

from crds.fields import Timestamp
from crds.meta import Model

Grouping = Literal["queue", "namespace"]


class UsageRow(Model):
    """Accelerator-seconds of one flavor and resource."""

    name: str = Field(description="The ClusterQueue or namespace.")
    flavor: str
    resource: str
    owned_seconds: int
    borrowed_seconds: int
    estimated_seconds: int = Field(description="The part of the other two that rests on an estimate.")


class UsageReport(Model):
    """Who held accelerators in a period."""

    by: Grouping
    since: Timestamp
    until: Timestamp
    items: list[UsageRow]
