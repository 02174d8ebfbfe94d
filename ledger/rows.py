"""Run records as rows of the table."""

import json
from dataclasses import fields
from typing import Any

from sqlalchemy import Row

from ledger.runs import Holding, RunRecord

_FIELDS = [each.name for each in fields(RunRecord)]


def to_row(record: RunRecord) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _FIELDS} | {
        "attempt": record.attempt,
        "holdings": json.dumps([each._asdict() for each in record.holdings]),
        "earlier_evictions": json.dumps(record.earlier_evictions),
    }


def from_row(row: Row[Any]) -> RunRecord:
    values = row._asdict()
    del values["attempt"]
    values["holdings"] = tuple(Holding(**each) for each in json.loads(row.holdings))
    values["earlier_evictions"] = json.loads(row.earlier_evictions)
    return RunRecord(**values)
