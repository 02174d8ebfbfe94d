"""The one way in which a route changes objects: rights, If-Match, dry run and audit."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query
from pydantic import Field

from api.access.callers import Caller, Need, UsesCaller, demand
from api.access.sight import redacted_effects
from api.answers import Answer
from api.backend import Backend, UsesBackend
from api.edits import Edit, etag_of, store_edit
from api.forecast_inputs import take_snapshot
from api.forecast_process import compute
from crds.kinds import Body
from simulator.forecast import forecast_change
from simulator.forecast_answers import Effects

Write = Callable[[list[Edit]], Awaitable[None]]


class Changed(Answer):
    kind: str
    namespace: str
    name: str
    before: Body | None = Field(description="Null for a new object. Without its status.")
    after: Body | None = Field(description="Null for a deletion. Without its status.")
    etag: str | None = Field(description="Of the object as it now is: in a dry run, unchanged.")


class ChangeResult(Answer):
    dry_run: bool
    changes: list[Changed]
    effects: Effects | None = Field(None, description="In a dry run, who would be admitted and evicted.")
    warnings: list[str] = Field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Change:
    backend: Backend
    caller: Caller
    dry_run: bool
    if_match: str | None

    async def make(
        self,
        action: str,
        edits: Sequence[Edit],
        *,
        write: Write | None = None,
        needs: Sequence[Need] | None = None,
        warnings: Sequence[str] = (),
    ) -> ChangeResult:
        """`write` stores the edits in place of the plain way, and adds each to its list once it is stored."""
        await demand(self.caller, *(needs or dict.fromkeys(edit.need for edit in edits)))
        self._require_match(edits)
        if self.dry_run:
            changes = [_changed(edit, edit.before) for edit in edits]
            effects = await self.preview(edits)
            return ChangeResult(dry_run=True, changes=changes, effects=effects, warnings=list(warnings))
        async with self.backend.audit.recording(self.caller.name, action, edits) as stored:
            if write:
                await write(stored)
            else:
                for edit in edits:
                    stored.append(await store_edit(self.caller.store, edit))
        changes = [_changed(edit, edit.after) for edit in stored]
        return ChangeResult(dry_run=False, changes=changes, warnings=list(warnings))

    async def preview(self, edits: Sequence[Edit]) -> Effects:
        """Each `after` must be as it would be stored, and of a kind that the engine reads."""
        written = [(edit.kind, edit.after) for edit in edits if edit.after is not None]
        removed = [(edit.kind, edit.key) for edit in edits if edit.after is None]
        async with self.backend.forecast_turns.take():
            snapshot = await take_snapshot(self.backend.store, self.backend.configuration)
            effects = await compute(partial(forecast_change, snapshot, written, removed=removed))
        return await redacted_effects(self.caller, effects)

    def _require_match(self, edits: Sequence[Edit]) -> None:
        """A change of several objects takes the ETag of each."""
        if self.if_match is None or self.if_match.strip() == "*":
            return
        offered = {each.strip() for each in self.if_match.split(",")}
        for edit in edits:
            if edit.before is None or etag_of(edit.before) not in offered:
                detail = f"{edit.kind.name} {edit.key} has changed since you read it. Read it again."
                raise HTTPException(HTTPStatus.PRECONDITION_FAILED, detail)


def _changed(edit: Edit, current: Body | None) -> Changed:
    before, after = (
        body and {field: part for field, part in body.items() if field != "status"}
        for body in (edit.before, edit.after)
    )
    etag = etag_of(current) if current else None
    return Changed(kind=edit.kind.name, **edit.key._asdict(), before=before, after=after, etag=etag)


async def _change(
    backend: UsesBackend,
    caller: UsesCaller,
    dry_run: Annotated[
        bool, Query(alias="dryRun", description="Change nothing, and say who would be admitted and evicted.")
    ] = False,
    if_match: Annotated[str | None, Header(description="Go ahead only if the ETag is still this.")] = None,
) -> Change:
    return Change(backend, caller, dry_run, if_match)


UsesChange = Annotated[Change, Depends(_change)]
