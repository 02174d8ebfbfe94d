from dataclasses import replace
from random import Random

import pytest
import yaml

from benchmarks.fleet import fleet, requests
from placement.answers import Placed
from placement.clearing import trials
from placement.clearing.search import Candidate, NoRoom, cheapest_room
from placement.cluster import Layer
from placement.groups import GroupTree, PodGroup, Slice, load_of, resources_of
from placement.search import place
from placement.validity import is_valid
from tests.support.placement_builders import GPU, LEVELS, cluster_of, group, node, racks
from tests.support.shared import shared_folder

TWO_RACKS = {"b/r1": [8, 8], "b/r2": [8, 8]}
A, B, C, D = "br1n0", "br1n1", "br2n0", "br2n1"


def job(name, gpus_by_node, priority=0, seconds=0, **fields):
    load = {host: {GPU: gpus, "pods": 1} for host, gpus in gpus_by_node.items()}
    gpus = sum(gpus_by_node.values())
    return Candidate(name, load, priority, gpus, seconds, {"quota": gpus}, **fields)


def search(view, gang, candidates, **rules):
    return cheapest_room(view, gang, view.free_room(resources_of(gang), Layer.BOTH), candidates, **rules)


def clear(gang, candidates, *, cluster=None, protected=(), **rules):
    cluster = cluster or racks(TWO_RACKS)
    for each in [*candidates, *protected]:
        if each.is_whole:
            cluster.charge(each.load, Layer.BOTH)
    return search(cluster.view(LEVELS, {}), gang, candidates, **rules)


def names(answer):
    return [victim.name for victim in answer.victims]


@pytest.mark.parametrize(
    ("candidates", "victims"),
    [
        pytest.param([job("a", {A: 8})], [], id="nobody goes if a rack is free"),
        pytest.param([job("a", {A: 8}), job("c", {C: 1}, priority=1)], ["a"], id="lowest priority first"),
        pytest.param(
            [job("a", {A: 8}), job("c", {C: 1}), job("d", {D: 1})], ["c", "d"], id="then fewest accelerators"
        ),
        pytest.param(
            [job("a", {A: 1}), job("b", {B: 1}), job("c", {C: 2}, seconds=99)],
            ["c"],
            id="then fewest Workloads",
        ),
        pytest.param([job("a", {A: 2}, seconds=9), job("c", {C: 2}, seconds=8)], ["c"], id="then least time"),
        pytest.param([job("z", {A: 2}), job("y", {C: 2})], ["y"], id="then the first name"),
        pytest.param(
            [job("wide", {A: 2, B: 2}), job("c", {C: 5})], ["wide"], id="a victim on two nodes is paid once"
        ),
        pytest.param(
            [job("wide", {A: 1, "gone": 8}), job("c", {C: 5})], ["c"], id="a victim's pods elsewhere count"
        ),
    ],
)
def test_the_order_of_costs(candidates, victims):
    for given in (candidates, candidates[::-1]):
        answer = clear(group(2, required="rack"), given)
        assert (names(answer), answer.optimal) == (victims, True)


def test_nobody_is_evicted_for_a_gang_that_still_could_not_run():
    asked = []
    answer = clear(
        group(2, required="rack"),
        [job("a", {A: 8}), job("c", {C: 8})],
        protected=[job("b", {B: 8}), job("d", {D: 8})],
        allowed=lambda victims, _: asked.append(victims),
    )
    assert answer.proved
    assert "needs 2 pods in one rack domain" in answer.shortfall.describe()
    assert not asked


def test_quota_may_need_victims_far_from_the_gang():
    loadless = Candidate("elsewhere", {}, 0, 3, 0, {"quota": 3})
    candidates = [job("a", {A: 1}), job("c", {C: 8}), loadless]
    assert names(clear(group(2, required="rack"), candidates, needs={"quota": 4})) == ["a", "elsewhere"]
    assert clear(group(1), candidates, needs={"quota": 13}) == NoRoom(proved=True, shortfall=None)


@pytest.mark.parametrize(
    ("spare", "victims"), [(2, ["gang-0", "gang-1"]), (1, ["gang"]), (0, ["gang"])], ids=str
)
def test_single_pods_go_only_as_far_as_their_gang_spares_them(spare, victims):
    hosts = {A: 8, B: 8, C: 8, D: 8}
    pods = [job(f"gang-{i}", {host: 8}, owner="gang", is_whole=False) for i, host in enumerate(hosts)]
    answer = clear(group(2, required="rack"), [job("gang", hosts), *pods], spare_pods={"gang": spare})
    assert names(answer) == victims


def test_a_refusal_leads_to_the_next_cheapest_set_even_of_a_higher_priority():
    candidates = [job("a", {A: 1}), job("c", {C: 8}, priority=5)]
    answer = clear(group(2, required="rack"), candidates, allowed=lambda some, _: candidates[0] not in some)
    assert names(answer) == ["c"]
    assert clear(group(2, required="rack"), candidates, allowed=lambda *_: False) == NoRoom(True, None)


def test_amounts_beyond_64_bits_do_not_wrap():
    huge = Candidate("huge", {A: {GPU: 2**70}}, 0, 2**70, 2**70)
    assert names(clear(group(1), [huge], cluster=racks({"b/r1": [8]}))) == ["huge"]


def scenario_case(scenario):
    nodes = {key[5:]: spec for key, spec in scenario["objects"].items() if key.startswith("Node/")}
    cluster = cluster_of(*(node(f"{spec['block']}/{spec['rack']}/{name}") for name, spec in nodes.items()))
    *running, wanted = (step["submit"] for step in scenario["steps"])
    candidates = [
        job(each["name"], dict.fromkeys(each["pod"]["nodeSelector"].values(), each["requests"]["gpu"]))
        for each in running
    ]
    gang = group(wanted["count"], wanted["requests"]["gpu"], required=wanted["topology"]["required"])
    return cluster, gang, candidates


def test_the_known_least_evictions_are_found():
    scenarios = yaml.safe_load((shared_folder() / "conformance/scenarios/beyond-victims.yaml").read_text())
    assert scenarios
    for scenario in scenarios:
        cluster, gang, candidates = scenario_case(scenario)
        evicted = sorted(
            name for name, state in scenario["steps"][-1]["expect"].items() if state == "pending"
        )
        assert names(clear(gang, candidates, cluster=cluster)) == evicted, scenario["name"]


def busy_fleet():
    busy = fleet(512, 0.9, seed=3)
    return busy, [
        Candidate(each.name, each.load, each.priority, each.gpus, each.running_seconds)
        for each in busy.running
    ]


def pods(count, gpus, name="main", **fields):
    return PodGroup(name, count, requests(gpus), **fields)


@pytest.mark.parametrize("work", [None, 1], ids=["usual limit", "no work"])
@pytest.mark.parametrize(
    "gang",
    [
        pytest.param(pods(64, 8, required="block"), id="whole nodes in a block"),
        pytest.param(pods(200, 4), id="half nodes anywhere"),
        pytest.param(pods(48, 8, slices=(Slice("rack", 8),)), id="slices"),
        pytest.param(GroupTree("job", (pods(24, 8, "a"), pods(40, 2, "b")), required="block"), id="unlike"),
        pytest.param(
            GroupTree("job", (pods(12, 8, "a"), pods(12, 8, "b")), exclusive="rack"), id="a rack each"
        ),
    ],
)
def test_a_large_search_ends_with_a_valid_answer_and_no_needless_victim(gang, work, monkeypatch):
    busy, candidates = busy_fleet()
    if work:
        monkeypatch.setattr(trials, "_SEARCH_WORK", work)
        monkeypatch.setattr(trials, "_LEAST_WORK_PER_TIER", work)
    answer = search(busy.view, gang, candidates)
    assert answer.victims
    assert not (work and answer.optimal)
    Random(0).shuffle(candidates)
    assert search(busy.view, gang, candidates) == answer
    for victim in answer.victims:
        busy.cluster.release(victim.load, Layer.BOTH)
    assert is_valid(busy.view, gang, answer.placed.pods, busy.view.free_room(resources_of(gang), Layer.BOTH))
    for victim in answer.victims:
        busy.cluster.charge(victim.load, Layer.BOTH)
        assert not isinstance(place(busy.view, gang, Layer.BOTH), Placed), victim.name
        busy.cluster.release(victim.load, Layer.BOTH)


def test_a_policy_that_refuses_everything_is_asked_a_bounded_number_of_times():
    busy, candidates = busy_fleet()
    asked = []
    answer = search(
        busy.view, pods(16, 8, required="rack"), candidates, allowed=lambda *given: asked.append(1)
    )
    assert answer == NoRoom(proved=False, shortfall=None)
    assert 1 < len(asked) < 64


def test_a_node_crowded_with_unlike_pods_loses_the_one_that_suffices():
    small = [PodGroup(f"p{index:02}", 1, (("cpu", 1000 + index),)) for index in range(50)]
    large = PodGroup("z", 1, (("cpu", 12_000),))
    candidates = [Candidate(each.name, load_of(each, [(A, 1)]), 0, 0, 60) for each in [*small, large]]
    gang = replace(large, name="main")
    assert names(clear(gang, candidates, cluster=racks({"b/r1": [8]}))) == ["z"]


def test_many_like_children_take_the_racks_that_are_cheapest_to_clear():
    cluster = racks({f"b/r{index:03}": [8] for index in range(200)})
    candidates = [job(f"j{index:03}", {f"br{index:03}n0": 1 if index % 2 else 7}) for index in range(200)]
    gang = GroupTree("job", tuple(group(1, name=f"part{index}") for index in range(100)), exclusive="rack")
    assert [victim.accelerators for victim in clear(gang, candidates, cluster=cluster).victims] == [1] * 100
