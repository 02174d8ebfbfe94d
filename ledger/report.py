"""Totals of the ledger, as the route and the command give them."""

import csv
import io
from typing import Literal

from pydantic import Field

from crds.fields import Timestamp, format_time
from crds.meta import Model
from crds.text import inert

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

    def to_csv(self) -> str:
        text = io.StringIO()
        rows = csv.writer(text)
        rows.writerow([self.by, *list(UsageRow.model_fields)[1:], "since", "until"])
        period = format_time(self.since), format_time(self.until)
        for row in self.items:
            cells = (inert(cell) if isinstance(cell, str) else cell for cell in row.model_dump().values())
            rows.writerow([*cells, *period])
        return text.getvalue()


class Series(Model):
    """One resource of one ClusterQueue or namespace, over all flavors."""

    name: str
    resource: str
    values: list[float] = Field(description="The mean number held in each step. The last may be shorter.")


class UsageSeries(Model):
    """Accelerators held over time."""

    since: Timestamp
    until: Timestamp
    step: int = Field(description="Seconds.")
    series: list[Series]
