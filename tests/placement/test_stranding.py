import pytest

from benchmarks.stranding import PACKERS, Shape, muster, read_shapes, stranded
from placement.cluster import Layer
from tests.support.placement_builders import GPU, HOST, answer, cluster_of, group, node


def nodes_of(cluster, gang):
    return {name for name, _ in answer(cluster, gang).pods["main"]}


@pytest.mark.parametrize("required", [None, "rack", HOST])
@pytest.mark.parametrize(("cpu", "expected"), [(30, "rich"), (4, "poor")])
def test_a_pod_takes_the_fullest_node_unless_that_strands_gpus(required, cpu, expected):
    cluster = cluster_of(node("a/x/poor", 4, cpu=32), node("a/x/rich", 8, cpu=128))
    assert nodes_of(cluster, group(1, 1, cpu=cpu, required=required)) == {expected}


def test_a_gang_on_as_few_nodes_takes_those_where_it_strands_nothing():
    poor = [node(f"a/x/poor{i}", 3, cpu=32) for i in range(2)]
    rich = [node(f"a/x/rich{i}", 4, cpu=56) for i in range(2)]
    assert nodes_of(cluster_of(*poor, *rich), group(2, 1, cpu=32, required="rack")) == {"rich0", "rich1"}


def test_memory_strands_gpus_too():
    nodes = [Shape(2, 64_000, 100), Shape(2, 64_000, 400)]
    assert muster(nodes, [Shape(1, 1000, 100)] + [Shape(1, 1000, 50)] * 3) == []


@pytest.mark.parametrize("required", [None, "rack"])
@pytest.mark.parametrize("count", [1, 16])
def test_pods_without_gpus_spare_the_gpu_nodes(count, required):
    gpu_nodes = [node(f"a/x/gpu{i}", cpu=8) for i in range(2)]
    cluster = cluster_of(*gpu_nodes, node("a/x/plain0", 0, cpu=12), node("a/x/plain1", 0, cpu=12))
    assert nodes_of(cluster, group(count, 0, cpu=1, required=required)) <= {"plain0", "plain1"}


def test_a_pod_without_gpus_goes_where_the_gpus_are_taken():
    cluster = cluster_of(node("a/x/idle", cpu=32), node("a/x/taken", cpu=64))
    cluster.charge({"taken": {GPU: 8}}, Layer.BOTH)
    assert nodes_of(cluster, group(1, 0, cpu=4)) == {"taken"}


def test_stranding_is_accepted_when_nothing_else_fits():
    assert nodes_of(cluster_of(node("a/x/only", cpu=8)), group(1, 0, cpu=8)) == {"only"}


def test_a_real_fleet_is_packed_no_worse_than_by_first_fit_or_best_fit(shared):
    nodes = read_shapes(shared / "traces/openb_node_list_gpu_node.csv", "gpu")[::4]
    pods = read_shapes(shared / "traces/openb_pod_list_default.csv", "num_gpu")[::4]
    refused = {name: pack(nodes, pods) for name, pack in PACKERS.items()}
    ours = refused.pop("Muster")
    assert stranded(nodes, pods, ours) <= min(stranded(nodes, pods, theirs) for theirs in refused.values())
    assert len(ours) <= min(map(len, refused.values()))
