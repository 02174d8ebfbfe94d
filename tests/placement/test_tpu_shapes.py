"""Which TPU requests are refused before any node is looked at, and with what advice."""

import pytest
from pydantic import ValidationError

from crds.pods import NodeSelectorRequirement, NodeSelectorTerm
from crds.tpu import TpuLabels
from placement.groups import NodeFilter, PodGroup, Slice
from placement.tpu.shaping import BadShape, Shaped, relevant_annotations, shaped
from tests.support.oracle_tpus import ASKED, GENERATION, POOL, SHAPE, TPU, V6E, V7X
from tests.support.placement_builders import HOST, group

V4, V5E, V5P = "tpu-v4-podslice", "tpu-v5-lite-podslice", "tpu-v5p-slice"
KEYS = TpuLabels()


def check(generation, shape, pods, chips, *, asked=None, levels=(), **fields):
    labels = {key: value for key, value in ((GENERATION, generation), (SHAPE, shape)) if value}
    given = PodGroup("main", pods, ((TPU, chips),), **fields)
    return shaped(given, {ASKED: asked} if asked else {}, labels, levels, KEYS)


@pytest.mark.parametrize(
    ("generation", "shape", "pods", "chips", "hosts"),
    [
        pytest.param(V5E, "1x1", 3, 1, 1, id="single-host slices come in any number"),
        pytest.param(V6E, "2x4", 1, 8, 1, id="2x4 with 8 chips a pod is one node"),
        pytest.param(V6E, "2x4", 2, 4, 2, id="2x4 with 4 chips a pod is two nodes"),
        pytest.param(V6E, "16x16", 128, 4, 64, id="a multiple of the hosts is multislice"),
        pytest.param(V4, "8x4x4", 32, 4, 32, id="v4 takes sides in any order"),
        pytest.param(V5P, "16x16x24", 1536, 4, 1536, id="the largest v5p slice"),
        pytest.param("tpu9", "6x8", 6, 8, 6, id="a future generation has shapes and nodes of its own"),
        pytest.param(None, "4x4", 4, 4, 4, id="the generation may go unnamed"),
    ],
)
def test_a_sound_request_is_cut_into_slices(generation, shape, pods, chips, hosts):
    made = check(generation, shape, pods, chips, levels=(POOL, HOST))
    assert made.group.slices == ((Slice(POOL, hosts),) if hosts > 1 else ())


@pytest.mark.parametrize(
    ("generation", "shape", "pods", "chips", "advice"),
    [
        (V6E, "4x4", 3, 4, "set it to 4, or to a multiple of 4"),
        (V6E, "4x4", 2, 8, "request 4$"),
        (V6E, "2x4", 4, 2, "request 4 or 8$"),
        (V6E, "2x2x2", 2, 4, "v6e has no shape 2x2x2; use 1x1, 2x2, 2x4, 4x4"),
        (V5P, "8x4x4", 32, 4, "in rising order"),
        (V5P, "16x16x28", 1792, 4, "at most 6144 chips"),
        (V5P, None, 1, 8, "a v5p node has at most 4"),
        (V6E, "four", 1, 4, "write it like 4x8"),
        (V6E, "0x4", 1, 4, "write it like 4x8"),
        ("tpu9", "4x4", 5, 3, "request the chips of one node"),
        (None, "2x2", 2, 2, "request the chips of one node, usually 4"),
    ],
)
def test_a_bad_request_is_refused_with_the_fix(generation, shape, pods, chips, advice):
    with pytest.raises(BadShape, match=advice):
        check(generation, shape, pods, chips)


def test_a_sub_slice_must_fit_in_the_slices_selected():
    with pytest.raises(BadShape, match="ask for a shape within 4x4"):
        check(V6E, "4x4", 8, 4, asked="4x8")


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"required": POOL}, "ask for a wider level"),
        ({"slices": (Slice(POOL, 8),)}, "slices of 4 pods"),
        ({"slices": (Slice(HOST, 2),)}, "drop that level"),
    ],
)
def test_levels_that_contradict_the_shape_are_refused(fields, advice):
    with pytest.raises(BadShape, match=advice):
        check(V6E, "4x4", 8, 4, levels=(POOL, HOST), **fields)


def affinity(*terms):
    def term(values):
        test = NodeSelectorRequirement(key=SHAPE, operator="In", values=values)
        return NodeSelectorTerm(match_expressions=(test,))

    return NodeFilter(terms=tuple(map(term, terms)))


@pytest.mark.parametrize(
    ("nodes", "named"),
    [
        pytest.param(NodeFilter(selector=((SHAPE, "4x4"),)), True, id="selector"),
        pytest.param(affinity(("4x4",), ("4x4",)), True, id="one value in every term"),
        pytest.param(affinity(("4x4", "4x8")), False, id="several values"),
        pytest.param(affinity(("4x4",), ("4x8",)), False, id="terms that differ"),
    ],
)
def test_the_pod_names_a_shape_only_if_it_accepts_no_other(nodes, named):
    assert bool(check(V6E, None, 4, 4, levels=(HOST,), nodes=nodes).group.slices) == named


def test_a_minimum_is_raised_to_whole_slices():
    assert check(V7X, None, 96, 4, asked="4x4x8", levels=(HOST,), min_count=33).group.min_count == 64


def test_a_group_without_tpus_is_left_alone():
    assert shaped(group(3), {ASKED: "junk"}, {SHAPE: "4x4"}, (HOST,), KEYS) == Shaped(group(3), (HOST,))


def test_only_annotations_that_may_state_a_shape_are_kept():
    given = {ASKED: "junk", "example.com/part": "4x4", "example.com/owner": "vision"}
    assert dict(relevant_annotations(given)) == {ASKED: "junk", "example.com/part": "4x4"}


def test_a_key_for_parts_must_have_a_place_for_the_shape():
    with pytest.raises(ValidationError, match="partition"):
        TpuLabels(partition="example.com/part")
