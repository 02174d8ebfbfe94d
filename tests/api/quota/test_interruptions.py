"""Moves and grants that are cut short at each write. Nothing but the objects remembers how far they got."""

import asyncio
import time

import pytest

from controller.stores.port import Rejected, Unavailable
from crds.fields import parse_time
from tests.support.builders import annotated, queue
from tests.support.quota import serving_here
from tests.support.server import eventually

TOTAL = 28
ARRIVAL = 3
"""The write that gives the receiver the quota."""


def die_after(site, writes):
    """That many more writes land, the last of them without an answer."""
    last = len(site.totals) + writes

    async def on_write(write):
        body = await write() if len(site.totals) < last else None
        if len(site.totals) == last:
            raise Unavailable("no answer")
        return body

    site.on_write = on_write


async def never_answering(write):
    await write()
    raise Unavailable("no answer")


@pytest.mark.parametrize("writes", range(6))
def test_a_move_happens_wholly_or_not_at_all(site, writes):
    die_after(site, writes)
    answer = site.move("a", "b", 3)
    assert answer.status_code == (200 if writes > ARRIVAL else 503)
    assert len(site.totals) == writes
    site.on_write = never_answering
    site.until_settled()
    assert site.owned("a", "b") == ([5, 11] if writes >= ARRIVAL else [8, 8])
    assert max(site.totals, default=TOTAL) == TOTAL


@pytest.mark.parametrize("writes", range(4))
def test_a_grant_happens_wholly_or_not_at_all(site, writes):
    die_after(site, writes)
    assert site.grant("a", 3, "b").status_code == 503
    site.on_write = never_answering
    if writes == ARRIVAL:
        (grant,) = eventually(site.grants)
        assert site.owned("a", "b") == [11, 5]
        assert site.http.delete(f"/api/v1/quota/grants/{grant['id']}").status_code == 503
    site.until_settled()
    assert site.owned("a", "b") == [8, 8]
    assert max(site.totals, default=TOTAL) == TOTAL


def test_an_expiry_that_is_cut_short_returns_the_quota_once(site):
    die_after(site, ARRIVAL + 1)
    site.grant("a", 3, "b", duration="1s").raise_for_status()
    eventually(lambda: site.owned("a", "b") == [8, 5])
    site.on_write = never_answering
    site.until_settled()
    assert site.owned("a", "b") == [8, 8]
    assert max(site.totals) == TOTAL


def test_a_refused_move_is_undone_before_it_is_answered(site):
    async def refusing_the_arrival(write):
        if len(site.totals) == ARRIVAL - 1:
            site.on_write = None
            raise Rejected("a policy forbids it")
        return await write()

    site.on_write = refusing_the_arrival
    assert site.move("a", "b", 3).status_code == 422
    assert site.totals == [TOTAL, TOTAL - 3, TOTAL - 3, TOTAL]
    assert site.owned("a", "b") == [8, 8]
    records = site.http.get("/api/v1/audit", params={"limit": 4}).json()["items"]
    assert {(each["action"], each["name"], each["outcome"]) for each in records} == {
        ("move quota", "a", "done"),
        ("move quota", "b", "failed"),
        ("settle quota", "b", "done"),
        ("undo move", "a", "done"),
    }


@pytest.mark.parametrize(("writes", "name", "owned"), [(1, "a", [6, 8]), (2, "b", [8, 6]), (2, "a", [6, 11])])
def test_an_edit_between_the_writes_of_a_move_is_never_overwritten(site, writes, name, owned):
    def edit():
        site.apply(annotated(queue(name, 6, "org")[0], site.holders()[name]["metadata"].get("annotations")))

    async def editing(write):
        body = await write()
        if len(site.totals) == writes:
            await asyncio.to_thread(edit)
        return body

    site.on_write = editing
    assert site.move("a", "b", 3).status_code == (200 if owned[1] == 11 else 409)
    site.until_settled()
    assert site.owned("a", "b") == owned


def test_a_giver_applied_again_after_a_crash_is_not_paid_back(site):
    die_after(site, 2)
    site.move("a", "b", 3)
    site.apply(annotated(queue("a", 8, "org")[0], site.holders()["a"]["metadata"]["annotations"]))
    site.on_write = None
    site.until_settled()
    assert site.owned("a", "b") == [8, 8]


def test_a_new_server_settles_what_the_last_left_and_ends_the_grants_that_ran_out_meanwhile(tmp_path):
    with serving_here(tmp_path) as site:
        site.reset()
        lasting = site.grant("c", 1, "org").json()["grant"]
        until = site.grant("c", 2, "org", duration="3s").json()["grant"]["until"]
        die_after(site, 2)
        site.move("a", "b", 3)
        assert site.owned("a", "b", "c", "org") == [5, 8, 11, 1]
    eventually(lambda: time.time() > parse_time(until))
    with serving_here(tmp_path) as site:
        eventually(lambda: site.owned("a", "b", "c", "org") == [8, 8, 9, 3])
        assert site.grants() == [lasting]
