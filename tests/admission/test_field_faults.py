"""Ways in which admission systems have gone wrong in the field."""

import pytest

from tests.support.builders import RACK, flavor, node, placed_flavor, pod, pod_set, queue, workload
from tests.support.world import World


def reserved(world, name="q"):
    return world.status("ClusterQueue", name)["flavorsReservation"][0]["resources"][0]


def full_node(config=None):
    world = World(
        *placed_flavor(), *queue("q", 8), node("n"), workload("a", gpu=8, owned=True), config=config
    )
    world.create(workload("b", gpu=8))
    return world


def test_a_workload_that_never_became_ready_leaks_nothing():
    world = full_node({"waitForPodsReady": {"timeout": "60s"}})
    world.create(pod("p", "n", "a", gpu=8))
    world.advance(60)
    assert world.state("a") == "evicting"
    world.delete("Pod", "p")
    world.release("a")
    assert world.admitted == ["b"]


def test_a_workload_deleted_while_its_topology_is_missing_leaks_nothing():
    world = full_node()
    world.delete("Topology", "h100-fabric")
    world.delete("Workload", "a")
    world.create(placed_flavor()[1])
    assert world.hosts("b") == {"n": 1}


def test_a_pod_that_has_ended_for_good_gives_its_quota_back():
    world = World(flavor(), *queue("q", 8), workload("a", count=4, gpu=2))
    world.patch("Workload", "a", {"status": {"reclaimablePods": [{"name": "main", "count": 1}]}})
    assert reserved(world)["total"] == "6"


def test_a_deleted_queue_lends_nothing():
    world = World(flavor(), *queue("x", 6, "all"), *queue("y", 2, "all"))
    world.delete("ClusterQueue", "x")
    world.create(workload("w", "y", gpu=5))
    assert world.state("w") == "pending"


def test_a_quota_cut_stops_only_new_work():
    world = World(flavor(), *queue("q", 4), workload("a", gpu=3))
    world.edit("ClusterQueue", "q", **queue("q", 1)[0]["spec"])
    world.create(workload("b", gpu=1))
    assert (world.admitted, reserved(world)["total"], reserved(world)["borrowed"]) == (["a"], "3", "0")


@pytest.mark.parametrize(
    ("quota", "pod_sets", "state"),
    [
        ({"cpu": "1E"}, [pod_set(cpu=3)], "admitted"),
        ({"gpu": 4}, [pod_set(name=name, gpu=2**63 - 1) for name in "ab"], "pending"),
        ({"gpu": 2**53}, [pod_set(gpu=2**53 + 1)], "pending"),
        ({"cpu": 4}, [pod_set(cpu=1, gpu=0)], "admitted"),
        ({"gpu": 4}, [pod_set(0, "a", gpu=1), pod_set(2, "b", gpu=1)], "admitted"),
    ],
)
def test_huge_and_zero_amounts_are_exact(quota, pod_sets, state):
    assert World(flavor(), *queue("q", {"h100": quota}), workload("w", "q", *pod_sets)).state("w") == state


def test_a_negative_request_is_never_credited():
    world = World(flavor(), *queue("q", 4), workload("negative", gpu=-8), workload("large", gpu=8))
    assert (world.admitted, reserved(world)["total"]) == ([], "0")
    assert "requests" in world.message("negative")


@pytest.mark.parametrize("memory", ["220M", "220000000", "1.1Gi"])
def test_an_eviction_completes_however_a_quantity_is_spelled(memory):
    low = workload("low", count=3, memory=memory)
    world = World(flavor(), *queue("q", {"h100": {"memory": "4Gi"}}, within="LowerPriority"), low)
    world.restart()
    world.create(workload("high", memory="4Gi", priority=1))
    assert (world.admitted, world.evictions) == (["high"], {"low": 1})
    assert world.body("Workload", "low")["spec"] == low["spec"]


@pytest.mark.parametrize("restart", [False, True])
def test_freed_room_is_held_for_the_preemptor(restart):
    world = World(flavor(), *queue("p", 8, "all", reclaim="Any"), *queue("q", 0, "all"))
    world.create(*(workload(name, gpu=4, owned=True, priority=9) for name in ("fast", "slow")))
    world.create(workload("w", "p", gpu=8))
    world.release("fast")
    if restart:
        world.restart()
    world.advance(60)
    assert world.states() == {"fast": "pending", "slow": "evicting", "w": "pending"}
    world.release("slow")
    assert (world.admitted, world.evictions) == (["w"], {"fast": 1, "slow": 1})


@pytest.mark.parametrize("policy", ["LowerPriority", "LowerOrNewerEqualPriority"])
def test_equals_do_not_evict_each_other(policy):
    jobs = [workload(f"w{i}", cpu=1) for i in range(24)]
    world = World(flavor(), *queue("q", {"h100": {"cpu": 12}}, within=policy), *jobs)
    world.advance(60)
    assert (len(world.admitted), world.evictions) == (12, {})


@pytest.mark.parametrize("quota", [64, 32], ids=["quota to spare", "quota as large as the fleet"])
def test_nobody_is_evicted_for_a_gang_that_would_still_not_fit(quota):
    world = World(*placed_flavor(), *queue("q", quota, within="LowerPriority"))
    for rack in ("r1", "r2"):
        for priority in (0, 100):
            world.create(
                node(f"{rack}-{priority}", rack), workload(f"{rack}-{priority}", gpu=8, priority=priority)
            )
    world.create(workload("gang", count=2, gpu=8, priority=50, topology={"required": RACK}))
    assert (len(world.admitted), world.evictions) == (4, {})
    assert RACK in world.message("gang")


@pytest.mark.parametrize("order", [list, reversed])
def test_every_pass_keeps_the_same_few_victims(order):
    world = World(flavor(), *queue("q", 4, "all", within="LowerPriority"), *queue("other", 4, "all"))
    world.create(*(workload(f"w{i}", gpu=1, owned=True) for i in range(8)))
    world.objects = dict(order(world.objects.items()))
    world.restart()
    world.create(workload("high", gpu=2, priority=1))
    for number in range(10):
        world.create(*queue(f"idle{number}", 0, "all"))
        if number == 5:
            world.restart()
    assert world.evictions == {"w6": 1, "w7": 1}


def test_removing_a_taint_wakes_the_waiting():
    tainted = flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
    world = World(tainted, *queue("q", 8), workload("w", gpu=8))
    assert world.admitted == []
    world.edit("ResourceFlavor", "h100", nodeTaints=None)
    assert world.admitted == ["w"]


def test_the_end_of_an_unmanaged_pod_wakes_the_waiting():
    world = World(*placed_flavor(), *queue("q", 8), node("n"), pod("p", "n", gpu=8), workload("w", gpu=8))
    assert world.admitted == []
    world.patch("Pod", "p", {"status": {"phase": "Succeeded"}})
    assert world.admitted == ["w"]


@pytest.mark.parametrize(("name", "priority"), [("w", 1), ("running", -1)])
def test_a_change_of_priority_wakes_the_waiting(name, priority):
    world = World(flavor(), *queue("q", 8, within="LowerPriority"), workload("running", gpu=8))
    world.create(workload("w", gpu=8))
    world.edit("Workload", name, priority=priority)
    assert world.admitted == ["w"]
