"""One `muster controller` process lives through refused, lost and late requests, and a full disk."""

import time

import pytest

from benchmarks.soak.calls import all_but_the_lease, calls, decisions, first
from benchmarks.soak.outages import disk_full_for
from benchmarks.soak.replicas import running_replica
from benchmarks.soak.streams import RETRY_AFTER
from crds.kinds import JOB, WORKLOAD
from tests.support.jobs import holds, job
from tests.support.tenant import lasting
from tests.support.waiting import eventually

WORKLOAD_WATCH = calls("watch", "workloads")


@pytest.fixture(scope="module")
def ledger(plane):
    return str(plane.folder / "ledger.db")


@pytest.fixture(scope="module")
def started(plane, observer, ledger, token):
    # A busy machine must not cost it the Lease.
    patient = {"leaderElection": {"leaseDuration": "90s", "renewDeadline": "80s"}}
    with running_replica(plane, "muster", plane.folder, ledger, token=token, settings=patient) as replica:
        yield replica


@pytest.fixture
def replica(started):
    eventually(lambda: started.readiness() == "ok", 60)
    yield started
    assert started.process.running, started.process.last_words


@pytest.fixture
def proxy(replica):
    return replica.proxy


@pytest.fixture
def team(tenant):
    return tenant.add_nodes(2).add_queue("team", 8, within="LowerPriority")


def test_a_decision_that_gets_409_is_made_again(proxy, team):
    with proxy.refusing(409, first(3, decisions)) as conflicts:
        team.submit("a")
        team.until_running("a")
    assert conflicts.hits == 3


def test_a_decision_that_an_edit_overtakes_gives_its_room_back(proxy, team):
    with proxy.holding(decisions) as held:
        team.submit("a")
        eventually(lambda: held.hits)
        team.submit("b")
        team.patch(WORKLOAD, "a", {"spec": {"active": False}})
        since = proxy.seen(decisions)[-1].at

    team.until_running("b")
    assert proxy.seen(decisions, since)[0].status == 409
    assert team.outcomes() == [("b", None)]


def test_429_is_waited_out_for_as_long_as_the_server_asks(proxy, team):
    since = time.monotonic()
    with proxy.refusing(429, first(2, decisions)):
        team.submit("a")
        team.until_running("a")
    one, two, three = (call.at for call in proxy.seen(decisions, since))
    assert min(two - one, three - two) >= RETRY_AFTER


@pytest.mark.parametrize("code", [429, 500, 503])
def test_work_goes_on_after_every_request_and_watch_has_failed(replica, proxy, team, code):
    team.submit("a")
    team.until_running("a")
    with proxy.refusing(code, all_but_the_lease):
        proxy.cut_watches(all_but_the_lease)
        team.finish("a")
        team.submit_job("b")
        eventually(lambda: "watches" in replica.readiness())

    team.until_started("b")
    assert team.running() == {"b"}


@pytest.mark.parametrize("fault", ["the answer is lost", "it lands after a 504"])
def test_each_write_of_a_preemption_counts_once_though_it_seemed_to_fail(proxy, team, ledger, fault):
    tried = set()

    def every_other_try(call):
        if call.verb == "write" and call.resource in ("workloads", "jobs"):
            tried.symmetric_difference_update({(call.resource, call.name)})
        return call.verb == "write" and (call.resource, call.name) in tried

    lost = fault == "the answer is lost"
    with proxy.losing_answers(every_other_try) if lost else proxy.landing_late(0.3, every_other_try) as rule:
        team.submit_job("low")
        team.until_started("low")
        team.submit("high", priority=10)
        team.until_running("high")
        assert team.get(JOB, "low")["spec"]["suspend"]
        team.finish("high")
        team.until_started("low")

    assert rule.hits >= 5
    (evictions,) = team.workload("low")["status"]["schedulingStats"]["evictions"]
    assert evictions["count"] == 1
    assert [run.outcome for run in team.runs()] == ["Preempted", "Finished", None]
    team.until_recorded(ledger)


@pytest.mark.parametrize("kind", [WORKLOAD, JOB], ids=lambda kind: kind.plural)
def test_the_same_room_is_not_spent_twice_while_echoes_lag(proxy, tenant, kind):
    def submit(name, gpus):
        if kind == JOB:
            tenant.create(JOB, job(name, queue=name[0], pods=1, gpus=gpus))
        else:
            tenant.submit(name, gpus, queue=name[0])

    tenant.add_nodes(4)
    for name in "abc":
        tenant.add_queue(name, 4, cohort=tenant.name, reclaim="Any")
    submit("a1", 6)
    submit("a2", 6)
    tenant.until_running("a1", "a2")

    with proxy.lagging(3, all_but_the_lease):
        submit("b", 4)
        submit("c", 4)
        tenant.until_running("b", "c")

    assert sorted(str(outcome) for _, outcome in tenant.outcomes()) == [
        "None",
        "None",
        "Preempted",
        "Preempted",
    ]
    assert tenant.observer.limits.peaks[f"cohort {tenant.name}"] == 12


@pytest.mark.parametrize("answer", ["in the stream", "as the status"])
def test_a_workload_deleted_in_a_gap_is_freed_by_the_list_after_410(proxy, team, answer):
    team.submit("a")
    team.until_running("a")
    team.submit("b")
    team.until_refused("b")
    eventually(lambda: proxy.silence_watches(WORKLOAD_WATCH))
    team.delete(WORKLOAD, "a")
    since = time.monotonic()

    with proxy.refusing(410, first(answer == "as the status", WORKLOAD_WATCH)):
        (proxy.cut_watches if answer == "as the status" else proxy.expire_watches)(WORKLOAD_WATCH)
        team.until_running("b")
    assert proxy.seen(calls("list", "workloads"), since)


@pytest.mark.parametrize("answer", ["in the stream", "as the status"])
def test_jobs_that_come_and_go_in_a_gap_are_found_after_410(proxy, team, answer):
    watch = calls("watch", "jobs")
    team.submit_job("a")
    team.until_started("a")
    eventually(lambda: proxy.silence_watches(watch))
    team.delete(JOB, "a")
    team.submit_job("b")

    with proxy.refusing(410, first(answer == "as the status", watch)):
        (proxy.cut_watches if answer == "as the status" else proxy.expire_watches)(watch)
        team.until_started("b")


@pytest.mark.parametrize("resource", ["nodes", None], ids=["nodes", "every kind"])
def test_admission_pauses_and_readiness_fails_while_a_watch_gets_403(replica, proxy, team, resource):
    """The 90 s are scaled to 2 s."""

    def following(call):
        return call.verb in ("list", "watch") and resource in (None, call.resource)

    with proxy.refusing(403, following):
        proxy.cut_watches(following)
        eventually(lambda: "nodes" in replica.readiness())
        team.submit("a")
        time.sleep(lasting(90, 2))
        assert not team.running()
        assert "nodes" in replica.readiness()

    team.until_running("a")
    eventually(lambda: replica.readiness() == "ok", 60)


def test_a_full_disk_stops_only_the_ledger_which_then_catches_up(replica, team, ledger):
    with disk_full_for(replica.process.pid):
        team.submit_job("a")
        team.until_started("a")
        team.submit("b")
        team.finish("a", JOB)
        team.until_running("b")
        eventually(lambda: "database" in replica.readiness())
        assert holds(finished := team.workload("a"), "Finished")
        assert finished["metadata"]["finalizers"]

    team.until_recorded(ledger)
    eventually(lambda: not team.workload("a")["metadata"].get("finalizers"))
    eventually(lambda: replica.readiness() == "ok")
