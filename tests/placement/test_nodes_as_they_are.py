import pytest

from crds.pods import Toleration
from placement.answers import NoPlacement, Placed
from placement.cluster import Layer
from placement.groups import GroupTree, NodeFilter, Slice, Spreading, load_of
from tests.support.placement_builders import HOST, LEVELS, answer, cluster_of, group, node, racks

CLIQUE = "nvidia.com/gpu.clique"


@pytest.mark.parametrize(("slots", "expected"), [(1, NoPlacement), (2, Placed)])
def test_two_pod_sets_cannot_share_the_last_pod_slot(slots, expected):
    cluster = cluster_of(node("a/x/n", pods=slots + 5))
    cluster.charge({"n": {"pods": 5}}, Layer.BOTH)
    gang = GroupTree("all", (group(1, 1, name="leader"), group(1, 1, name="worker")))
    assert isinstance(answer(cluster, gang), expected)


def nvl72():
    """Racks of 18 nodes: one with 16 present, one whole, and one with 17 of which 2 are NotReady."""
    sizes = {"u1.1": 16, "u1.2": 18, "u2.1": 17}
    return cluster_of(
        *(
            node(f"a/x/{clique}-{i:02}", 4, labels={CLIQUE: clique}, ready=clique != "u2.1" or i > 1)
            for clique, size in sizes.items()
            for i in range(size)
        ),
        node("a/x/unlabelled", 4),
    )


def in_cliques(gang):
    return answer(nvl72(), gang, levels=("block", CLIQUE, HOST))


@pytest.mark.parametrize(
    ("gang", "cliques"),
    [
        pytest.param(group(15, 4, required=CLIQUE), {"u2.1"}, id="the smallest that is enough"),
        pytest.param(group(16, 4, required=CLIQUE), {"u1.1"}, id="NotReady nodes do not count"),
        pytest.param(group(18, 4, required=CLIQUE), {"u1.2"}, id="only a whole one takes 72 GPUs"),
        pytest.param(group(32, 4, slices=(Slice(CLIQUE, 16),)), {"u1.1", "u1.2"}, id="slices of 16"),
    ],
)
def test_nvlink_domains_count_the_nodes_that_are_there(gang, cliques):
    assert {name.partition("-")[0] for name, _ in in_cliques(gang).pods["main"]} == cliques


def test_nvlink_domains_with_missing_nodes_do_not_add_up_to_a_whole_one():
    refusal = in_cliques(group(36, 4, slices=(Slice(CLIQUE, 18),)))
    assert (refusal.needed, refusal.best) == (36, 18)


def test_spreading_with_slices_gives_each_slice_a_domain():
    gang = group(4, 1, slices=(Slice("rack", 2),), spreads=(Spreading("rack", 2),))
    assert answer(racks({"a/x": [8], "a/y": [8]}), gang).pods["main"] == (("axn0", 2), ("ayn0", 2))
    assert isinstance(answer(racks({"a/x": [8, 8], "a/y": [1]}), gang), NoPlacement)


def tainted(effect):
    return {"taints": [{"key": "broken", "effect": effect}]}


@pytest.mark.parametrize(
    ("state", "tolerates", "expected"),
    [
        pytest.param({}, False, None, id="healthy"),
        pytest.param({"unschedulable": True}, False, None, id="cordoned"),
        pytest.param(tainted("NoSchedule"), False, None, id="closed to new pods"),
        pytest.param(tainted("NoExecute"), False, "unfit", id="evicting"),
        pytest.param(tainted("NoExecute"), True, None, id="evicting others"),
        pytest.param({"ready": False, "unschedulable": True}, True, "unfit", id="NotReady"),
    ],
)
def test_whether_a_node_has_failed(state, tolerates, expected):
    cluster = cluster_of(node("a/x/n", unschedulable=True), node("a/x/n", **state))
    wanted = NodeFilter(tolerations=(Toleration(key="broken", operator="Exists"),) * tolerates)
    assert cluster.has_failed("n", wanted) == expected
    assert cluster.has_failed("other", wanted) == "gone"


def test_an_assignment_keeps_the_order_of_ranks_and_repeated_nodes():
    view = racks({"a/x": [8, 8], "b/x": [8]}).view(LEVELS, {})
    pods = (("bxn0", 2), ("axn1", 1), ("gone", 1), ("bxn0", 1), ("axn0", 3))
    assert view.locate(view.assignment(pods), group(8, 1)) == pods


def test_nodes_that_share_a_hostname_are_not_overfilled_by_repeated_entries():
    cluster = cluster_of(*(node(f"a/x/{name}", labels={HOST: "twin"}) for name in ("n0", "n1")))
    view = cluster.view(LEVELS, {})
    located = view.locate(view.assignment((("n0", 1), ("n1", 1))), group(2))
    assert load_of(group(2), located).keys() == {"n0", "n1"}
