"""A dry run's answer is what then happens."""

import asyncio
import random
from functools import partial

import pytest

from tests.support.builders import cohort, queue, workload
from tests.support.server import eventually, holds


def running(site):
    return {body["metadata"]["name"] for body in site.server.items("workloads") if holds(body, "Admitted")}


def at_rest(site):
    """Who runs, once the engine's books and the stored Workloads agree and no preemptor waits."""

    def agreed():
        booked = site.tree()["org"]["admitted"]
        bodies = site.server.items("workloads")
        moving = any(holds(body, "muster.dev/HoldingRoom") for body in bodies)
        return not moving and sum(holds(body, "Admitted") for body in bodies) == booked and versions(bodies)

    def versions(bodies):
        return [(holds(body, "Admitted"), holds(body, "Evicted")) for body in bodies]

    eventually(lambda: (first := agreed()) and first == agreed() == agreed())
    return running(site)


def start(site, *bodies):
    for body in bodies:
        site.apply(body)
        site.tree()
    return at_rest(site)


def foreseen(site, change):
    """Makes the change after its dry run, and returns whom it admitted and evicted."""
    before, etags = at_rest(site), {name: node["etag"] for name, node in site.tree().items()}
    effects = change(params={"dryRun": True}).raise_for_status().json()["effects"]
    admitted, evicted = ({each["name"] for each in effects[field]} for field in ("admitted", "evicted"))
    assert {name: node["etag"] for name, node in site.tree().items()} == etags
    evictions = eviction_counts(site)
    change().raise_for_status()
    eventually(lambda: running(site) == before - evicted | admitted)
    assert at_rest(site) == before - evicted | admitted
    assert {name for name, total in eviction_counts(site).items() if total > evictions[name]} == evicted
    return admitted, evicted


def eviction_counts(site):
    def total(body):
        return sum(
            each["count"] for each in body.get("status", {}).get("schedulingStats", {}).get("evictions", ())
        )

    return {body["metadata"]["name"]: total(body) for body in site.server.items("workloads")}


def post(site, path):
    return partial(site.http.post, f"/api/v1/{path}")


@pytest.fixture
def crowded(site):
    """`a` uses all 28 GPUs, and `b` waits for 12: more than it can reclaim."""
    site.apply(*queue("b", 8, "org", reclaim="Any"))
    fill = (workload(f"a{index}", "a", gpu=14, priority=index) for index in range(2))
    assert start(site, *fill, workload("b0", "b", gpu=12)) == {"a0", "a1"}
    return site


@pytest.mark.parametrize(
    ("change", "admitted", "evicted"),
    [
        pytest.param(lambda s: partial(s.set, "b", 12), {"b0"}, {"a0"}, id="raising a quota reclaims"),
        pytest.param(lambda s: partial(s.set, "org", 16, "cohorts"), {"b0"}, set(), id="a cohort's quota"),
        pytest.param(lambda s: partial(s.set, "a", 0), set(), set(), id="cutting evicts nothing"),
        pytest.param(lambda s: partial(s.move, "c", "b", 4), {"b0"}, {"a0"}, id="a move"),
        pytest.param(lambda s: partial(s.grant, "b", 12), {"b0"}, set(), id="a grant"),
        pytest.param(lambda s: partial(s.grant, "b", 4, "a"), {"b0"}, {"a0"}, id="a grant from a queue"),
        pytest.param(lambda s: post(s, "clusterqueues/a/hold"), set(), set(), id="hold"),
        pytest.param(lambda s: post(s, "clusterqueues/a/drain"), {"b0"}, {"a0", "a1"}, id="drain"),
        pytest.param(
            lambda s: post(s, "namespaces/default/localqueues/a/drain"),
            {"b0"},
            {"a0", "a1"},
            id="local drain",
        ),
    ],
)
def test_each_kind_of_change(crowded, change, admitted, evicted):
    assert foreseen(crowded, change(crowded)) == (admitted, evicted)


@pytest.mark.parametrize("path", ["clusterqueues/a", "namespaces/default/localqueues/a"])
def test_resume_admits_what_hold_kept_waiting(site, path):
    post(site, f"{path}/hold")().raise_for_status()
    assert start(site, workload("a0", "a", gpu=1)) == set()
    assert foreseen(site, post(site, f"{path}/resume")) == ({"a0"}, set())


def test_a_revoked_grant_is_reclaimed_by_its_giver(site):
    site.apply(cohort("org", 0), *queue("b", 8, "org", reclaim="Any"), *queue("c", 0, "org"))
    granted = site.grant("a", 8, "b")
    assert start(site, workload("a0", "a", gpu=16), workload("b0", "b", gpu=8)) == {"a0"}
    assert foreseen(site, partial(site.revoke, granted)) == ({"b0"}, {"a0"})


def test_nobody_is_evicted_for_the_quota_that_a_move_has_in_transit(site):
    borrowing = {"borrowWithinCohort": {"policy": "LowerPriority"}}
    site.apply(
        cohort("org", 1), *queue("b", 0, "org"), *queue("c", 0, "org", reclaim="Any", preemption=borrowing)
    )
    waiting = workload("c0", "c", gpu=8, priority=9)
    assert start(site, workload("a0", "a", gpu=8), workload("b0", "b", gpu=1, priority=1), waiting) == {
        "a0",
        "b0",
    }

    async def slowly(write):
        await asyncio.sleep(0.1)
        return await write()

    site.on_write = slowly
    assert foreseen(site, partial(site.move, "a", "org", 1)) == ({"c0"}, {"a0"})


@pytest.mark.parametrize("seed", range(2))
def test_random_changes(site, seed):
    dice = random.Random(seed)
    site.apply(*(each for name in "abc" for each in queue(name, 8, "org", "LowerPriority", "Any")))
    ranks = dice.sample(range(100), 10)
    start(site, *(workload(f"w{n}", dice.choice("abc"), gpu=dice.randint(2, 9), priority=n) for n in ranks))
    touched = set()
    for _ in range(6):
        one, other = dice.sample("abc", 2)
        spare = site.owned(one)[0] - sum(int(g["amount"]) for g in site.grants() if g["clusterQueue"] == one)
        changes = [
            partial(site.set, one, dice.randint(0, 20)) if not site.grants() else partial(site.grant, one, 5),
            post(site, f"clusterqueues/{one}/{dice.choice(['hold', 'drain', 'resume'])}"),
        ]
        if spare:
            changes += [partial(site.move, one, other, spare), partial(site.grant, other, spare, one)]
        touched.update(*foreseen(site, dice.choice(changes)))
    assert touched
