"""Bookkeeping must not crowd out admission."""

import asyncio
from collections import Counter

import pytest

from controller.core import CHORE_INTERVAL
from controller.pace import HURRIED_DECISIONS, HURRIED_SECONDS, Pace
from controller.stores.port import Listing
from controller.stores.sql import open_sql
from controller.writer import CONCURRENT_WRITES
from crds.kinds import CLUSTER_QUEUE, EVENT, LOCAL_QUEUE, NODE, WORKLOAD, Key
from crds.merge_patch import merged
from tests.support.builders import flavor, node, placed_flavor, queue, workload
from tests.support.live import Live
from tests.support.waiting import eventually_async


@pytest.fixture
async def live(tmp_path):
    async with open_sql(tmp_path) as store:
        yield Live(store)


def watch_passes(controller, monkeypatch):
    """Fills with the heads tried and the decisions made in each pass."""
    engine, decide, passes = controller.engine, controller.engine.decide, []

    def counted(*arguments, **options):
        decisions = decide(*arguments, **options)
        passes.append((engine.heads_tried, len(decisions)))
        return decisions

    monkeypatch.setattr(engine, "decide", counted)
    return passes


async def test_heartbeats_cause_no_plan_and_no_write_while_ten_thousand_wait(live, monkeypatch):
    await live.create(*placed_flavor(), *queue("q", 16), node("n"), workload("runs", gpu=8, priority=1))
    await live.create(workload("waits", gpu=8))
    async with live.running():
        await live.until_explained("waits")
    explained = await live.store.get(WORKLOAD, Key("team", "waits"))
    copies = [merged(explained, {"metadata": {"name": f"w{n}", "uid": f"x{n}"}}) for n in range(9_999)]

    async def with_copies(kind, namespace=None):
        listing = await live.store.list(kind, namespace)
        return Listing(listing.items + (copies if kind == WORKLOAD else []), listing.version)

    live.faults.list = with_copies
    async with live.running() as controller:
        for kind in (CLUSTER_QUEUE, LOCAL_QUEUE):
            await live.until_status("q", kind, pendingWorkloads=10_000)

        async def has_settled():
            return not controller.engine.has_explanations

        monkeypatch.setattr("controller.core.REASONS_PER_TURN", 5_000)
        await eventually_async(has_settled)
        await asyncio.sleep(2 * CHORE_INTERVAL)
        events, passes = len((await live.store.list(EVENT)).items), watch_passes(controller, monkeypatch)
        live.faults.patches.clear()
        seen = []
        live.followers.of(NODE)._subscribers.append(seen.append)
        for beat in range(1_000):
            ready = {"type": "Ready", "status": "True", "lastHeartbeatTime": f"beat {beat}"}
            await live.store.patch(
                NODE, Key("", "n"), {"status": {"conditions": [ready]}}, version=None, status=True
            )
        await asyncio.sleep(2 * CHORE_INTERVAL)
    assert len(seen) == 1_000
    assert set(passes) == {(0, 0)}
    assert (live.faults.patches, len((await live.store.list(EVENT)).items)) == (Counter(), events)


async def test_a_crowd_is_admitted_with_one_write_each_before_any_reason(live, monkeypatch):
    written = []

    async def note(kind, key, patch, write):
        if kind == WORKLOAD:
            written.append(key.name[0])
        return await write()

    live.faults.on_patch = note
    await live.create(flavor(), *queue("q", 500), *(workload(f"late{n}", gpu=500) for n in range(5)))
    await live.create(*(workload(f"fits{n}", gpu=1, priority=1) for n in range(500)))
    async with live.running() as controller:
        passes = watch_passes(controller, monkeypatch)
        for number in range(5):
            await live.until_explained(f"late{number}")
    assert "".join(written) == "f" * 500 + "l" * 5
    assert max(decisions for _, decisions in passes) >= 10
    assert live.faults.patches[CLUSTER_QUEUE] + live.faults.patches[LOCAL_QUEUE] < 50


@pytest.mark.parametrize(
    ("decisions", "backlog", "later", "hurried"),
    [
        pytest.param(HURRIED_DECISIONS - 1, 0, 0, False, id="a few decisions"),
        pytest.param(HURRIED_DECISIONS, 0, 0.9, True, id="many, though all are stored"),
        pytest.param(1000, 0, HURRIED_SECONDS, False, id="a while after the last"),
        pytest.param(1000, 0, -60, False, id="the clock was set back"),
        pytest.param(0, CONCURRENT_WRITES, 60, True, id="writes are waiting"),
    ],
)
def test_bookkeeping_yields_only_while_decisions_come_thick(decisions, backlog, later, hurried):
    pace = Pace()
    pace.note(1000, decisions, backlog)
    assert pace.is_hurried(1000 + later) == hurried
