"""Where TPU pods land. A node is named after its pool: s1-00 is the first of pool s1."""

from collections import Counter

import pytest

from crds.core import Node
from crds.pods import NodeSelectorTerm
from crds.tpu import TpuLabels
from placement.answers import Placed
from placement.cluster import Layer
from placement.groups import NodeFilter, PodGroup, Slice, Spreading
from placement.search import place
from placement.tpu.shaping import shaped
from tests.support.oracle_tpus import ASKED, BLOCK, GENERATION, JOINED, POOL, SHAPE, TPU, V7X, TpuFleet
from tests.support.placement_builders import HOST, answer, cluster_of, group, racks
from tests.support.placement_checks import ranks_of

KEYS = TpuLabels()
RACKS = (BLOCK, "rack", HOST)


def landing(fleet, pods, shape=None, *, chips=4, asked=None, busy=(), levels=RACKS, flavor=None, **fields):
    """The node of each rank; None if the pods wait."""
    cluster = cluster_of(*fleet.nodes)
    cluster.charge({name: {TPU: 4} for name in busy}, Layer.BOTH)
    flavor = flavor or ({SHAPE: shape} if shape else {})
    given = PodGroup("main", pods, ((TPU, chips),), **fields)
    made = shaped(given, {ASKED: asked} if asked else {}, flavor, levels, KEYS)
    result = place(cluster.view(made.levels, flavor), made.group, Layer.BOTH)
    return ranks_of(result.pods["main"]) if isinstance(result, Placed) else None


def pools(*given, **more):
    ranks = landing(*given, **more)
    return ranks and Counter(name.split("-")[0] for name in ranks)


def slices(*shapes, **where):
    fleet = TpuFleet()
    for number, shape in enumerate(shapes, 1):
        fleet.add_slice(f"s{number}", shape, **where)
    return fleet


def cubes(*states):
    fleet = TpuFleet()
    for number, state in enumerate(states, 1):
        fleet.add_slice(f"c{number}", "4x4x4", state=state)
    return fleet


def test_free_nodes_of_different_slices_do_not_add_up():
    fleet = slices("4x4", "4x4")
    assert pools(fleet, 4, "4x4", busy=["s1-00"]) == {"s2": 4}
    assert pools(fleet, 4, "4x4", busy=["s1-00", "s2-03"]) is None


def test_multislice_gets_distinct_slices_of_one_shape_in_rank_order():
    ranks = landing(slices("4x4", "4x8", "4x4", racks="xy"), 8, "4x4")
    assert [name[:2] for name in ranks] == ["s1"] * 4 + ["s3"] * 4


def test_multislice_keeps_the_level_that_the_user_requires():
    fleet = slices("4x4").add_slice("s2", "4x4", racks="y").add_slice("s3", "4x4", racks="y")
    assert pools(fleet, 8, "4x4", required="rack") == {"s2": 4, "s3": 4}
    assert pools(fleet, 8, "4x4", required="rack", busy=["s3-00"]) is None


def test_multislice_keeps_the_spread_that_the_user_asks_for():
    assert pools(slices("4x4", "4x4"), 8, "4x4", spreads=(Spreading("rack", 4),)) is None


def test_an_elastic_job_gets_whole_slices():
    assert pools(slices("4x4", "4x4"), 12, "4x4", min_count=2, busy=["s1-00"]) == {"s2": 4}


def test_the_request_tells_the_two_kinds_of_2x4_apart():
    fleet = slices("2x4").add_singles("big", 2, "2x4")
    assert pools(fleet, 2, "2x4", chips=8) == {"big": 2}
    assert pools(fleet, 2, "2x4") == {"s1": 2}
    assert pools(fleet, 2, "2x4", busy=["s1-00"]) is None


@pytest.mark.parametrize("shape", [None, "2x2", "2x4"])
def test_a_pod_without_a_shape_runs_only_outside_multi_host_slices(shape):
    assert pools(slices("2x4", "4x4"), 1) is None
    assert pools(slices("2x4", "4x4").add_singles("own", 1, shape), 1) == {"own": 1}


def test_affinity_that_matches_no_node_still_matches_none():
    fleet = TpuFleet().add_singles("own", 1, None)
    assert pools(fleet, 1, nodes=NodeFilter(terms=(NodeSelectorTerm(),))) is None


@pytest.mark.parametrize(
    ("pods", "fields", "expected"),
    [
        pytest.param(4, {"required": POOL}, {"s2": 4}, id="required level"),
        pytest.param(4, {"slices": (Slice(POOL, 4),)}, {"s2": 4}, id="slices"),
        pytest.param(3, {"required": POOL}, None, id="fewer pods than hosts"),
        pytest.param(4, {"preferred": POOL}, None, id="a preference is not enough"),
    ],
)
def test_a_gang_without_a_shape_takes_a_slice_that_it_fills(pods, fields, expected):
    assert pools(slices("4x8", "4x4"), pods, levels=(POOL, HOST), **fields) == expected


def test_multislice_without_a_shape_does_not_mix_shapes_of_one_size():
    def placed(*shapes):
        fleet = slices(*shapes, state="HEALTHY")
        return pools(fleet, 128, levels=(POOL, HOST), flavor={GENERATION: V7X}, slices=(Slice(POOL, 64),))

    assert placed("4x4x16", "4x8x8") is None
    assert placed("4x8x8", "4x4x16", "4x8x8") == {"s1": 64, "s3": 64}


def test_a_sub_slice_follows_the_partition_labels():
    fleet = slices("4x8")
    assert landing(fleet, 4, asked="4x4", busy=["s1-00"]) == ["s1-01", "s1-03", "s1-05", "s1-07"]
    assert landing(fleet, 4, asked="4x4", busy=["s1-00", "s1-01"]) is None


def test_a_large_shape_is_joined_from_whole_usable_cubes():
    fleet = cubes("HEALTHY", "UNHEALTHY", "HEALTHY", "UNSET", "DEGRADED")
    assert pools(fleet, 32, asked="4x4x8", busy=["c1-07"]) == {"c3": 16, "c5": 16}
    assert pools(fleet, 48, asked="4x4x12", busy=["c1-07"]) is None


def test_cubes_of_different_blocks_are_not_joined():
    fleet = cubes("HEALTHY").add_slice("far", "4x4x4", state="HEALTHY", block="b")
    assert pools(fleet, 32, asked="4x4x8", levels=(HOST,)) is None
    assert pools(fleet, 32, asked="4x4x4", levels=(HOST,)) == {"c1": 16, "far": 16}


def test_a_joined_cube_serves_only_pods_that_select_its_slice():
    fleet = TpuFleet().add_slice("c1", "4x4x4", state="HEALTHY", joined=True)
    assert pools(fleet, 16, asked="4x4x4") is None
    assert pools(fleet, 16, asked="4x4x4", nodes=NodeFilter(((JOINED, "other"),))) == {"c1": 16}


def test_label_keys_can_be_changed():
    keys = TpuLabels(resource="example.com/chip", slice="example.com/slice", shape="example.com/shape")
    texts = [node.model_dump_json() for node in slices("2x4", "2x4").nodes]
    for old, new in ((TPU, keys.resource), (POOL, keys.slice), (SHAPE, keys.shape)):
        texts = [text.replace(f'"{old}"', f'"{new}"') for text in texts]
    cluster = cluster_of(*map(Node.model_validate_json, texts))
    cluster.charge({"s1-00": {keys.resource: 4}}, Layer.BOTH)
    made = shaped(PodGroup("main", 2, ((keys.resource, 4),)), {}, {keys.shape: "2x4"}, (HOST,), keys)
    assert ranks_of(answer(cluster, made.group, levels=made.levels).pods["main"]) == ["s2-00", "s2-01"]


def test_nvl72_racks_count_only_the_nodes_in_service():
    cluster = racks({"a/r1": [4] * 18, "a/r2": [4] * 15, "a/r3": [4] * 16})
    placed = answer(cluster, group(32, 4, slices=(Slice("rack", 16),)))
    assert Counter(name[:3] for name in ranks_of(placed.pods["main"])) == {"ar1": 16, "ar3": 16}
    assert not isinstance(answer(cluster, group(48, 4, slices=(Slice("rack", 16),))), Placed)
