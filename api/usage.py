"""Totals from the usage ledger."""

import time
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from api.backend import UsesBackend
from api.kinds import PREFIX
from crds.fields import Timestamp
from ledger.database import UnusableDatabase
from ledger.report import Grouping, UsageReport
from ledger.usage import EmptyPeriod, open_ledger

router = APIRouter(prefix=PREFIX, tags=["usage"])


@router.get("/usage")
def usage(
    backend: UsesBackend,
    by: Grouping = "queue",
    since: Annotated[Timestamp | None, Query(description="30 days before `until` if unset.")] = None,
    until: Annotated[Timestamp | None, Query(description="The present if unset.")] = None,
) -> UsageReport:
    """Accelerator-seconds, owned and borrowed, by ClusterQueue or namespace."""
    try:
        with open_ledger(backend.ledger) as ledger:
            return ledger.report(by, since, until, time.time())
    except EmptyPeriod as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, str(error)) from None
    except UnusableDatabase as error:
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
