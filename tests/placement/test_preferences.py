from dataclasses import replace
from random import Random

import pytest

from crds.policy import PlacementPolicy
from placement.answers import Placed
from placement.groups import GroupTree, Slice, Spreading
from placement.preferences import Preferences
from tests.support.placement_builders import HOST, LEVELS, answer, cluster_of, group, node, racks
from tests.support.placement_checks import any_placement, violations

FAST = {"key": "disk", "value": "fast"}


def prefer(proximity=1, packing=1, labels=(), links=()):
    section = {"weights": {"proximity": proximity, "packing": packing}}
    section |= {"preferredNodeLabels": labels, "linkCosts": links}
    return Preferences.of(PlacementPolicy.model_validate(section))


def link(level, cost, *between):
    return {"level": level, "cost": cost} | ({"between": between} if between else {})


def chosen(cluster, gang, preferences, **options):
    return dict(answer(cluster, replace(gang, preferences=preferences), **options).pods["main"])


def blocks(pods):
    return "".join(sorted({name[0] for name in pods}))


@pytest.mark.parametrize(
    ("preferences", "expected"),
    [
        pytest.param(prefer(), {"axn0": 4}, id="one node by default"),
        pytest.param(prefer(packing=3), {"axn1": 2, "axn2": 2}, id="packing fills the gaps"),
        pytest.param(prefer(proximity=2, packing=3), {"axn0": 4}, id="proximity outweighs it again"),
        pytest.param(prefer(packing=3, links=[link(HOST, 2)]), {"axn0": 4}, id="so does a dearer link"),
    ],
)
def test_proximity_is_weighed_against_packing(preferences, expected):
    assert chosen(racks({"a/x": [8, 2, 2]}), group(4, 1), preferences) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        pytest.param(FAST, {"f1": 1, "f2": 1}, id="a label is worth a link"),
        pytest.param({"key": "disk"}, {"f1": 1, "f2": 1}, id="any value will do"),
        pytest.param(FAST | {"weight": 1}, {"plain": 2}, id="a light label is not"),
        pytest.param(FAST | {"value": "slow"}, {"plain": 2}, id="a label that no node has changes nothing"),
    ],
)
def test_labels_are_weighed_against_proximity(label, expected):
    fast = [node(f"a/y/{name}", 4, labels={"disk": "fast"}) for name in ("f1", "f2")]
    cluster = cluster_of(node("a/x/plain"), *fast)
    assert chosen(cluster, group(2, 4, required="rack"), prefer(proximity=2, labels=[label])) == expected


def test_labelled_nodes_that_are_too_few_are_still_used_first():
    cluster = cluster_of(*(node(f"a/x/n{i}", labels={"disk": "fast"} if i > 3 else {}) for i in range(6)))
    assert {"n4", "n5"} < set(chosen(cluster, group(3), prefer(labels=[FAST])))


def test_a_change_of_label_is_seen():
    cluster = cluster_of(node("a/x/n0"), node("a/x/n1"))
    assert chosen(cluster, group(1), prefer(labels=[FAST])) == {"n0": 1}
    cluster.set_node(node("a/x/n1", labels={"disk": "fast"}))
    assert chosen(cluster, group(1), prefer(labels=[FAST])) == {"n1": 1}


@pytest.mark.parametrize(("rack_cost", "nodes"), [(5, 4), (0, 2)])
def test_a_levels_cost_decides_between_fewer_racks_and_fewer_nodes(rack_cost, nodes):
    cluster = racks({"a/x": [2, 2, 2, 2], "a/y": [4], "a/z": [4]})
    preferences = prefer(packing=0, links=[link("rack", rack_cost)])
    assert len(chosen(cluster, group(8, 1, required="block"), preferences)) == nodes


@pytest.mark.parametrize(
    ("count", "links", "expected"),
    [
        pytest.param(2, [], "ab", id="without links"),
        pytest.param(2, [link("block", 1, "d", "b")], "bd", id="a cheap link is sought"),
        pytest.param(
            2, [link("block", 50, "a", other) for other in "bcd"], "bc", id="dear links are avoided"
        ),
        pytest.param(
            3, [link("block", 1, *ends) for ends in ("bc", "bd", "cd")], "bcd", id="a cheap triangle"
        ),
        pytest.param(4, [link("block", 50, "a", "b")], "abcd", id="a dear link is used if it must be"),
        pytest.param(2, [link("block", 1, "c", "z"), link("row", 9)], "ab", id="unknown names are ignored"),
        pytest.param(2, [link("rack", 0, "c/x", "d/x")], "cd", id="a path names a rack"),
    ],
)
def test_links_between_named_domains(count, links, expected):
    cluster = racks({f"{block}/x": [8] for block in "abcd"})
    assert blocks(chosen(cluster, group(count), prefer(links=[link("block", 10), *links]))) == expected


def test_nodes_count_as_a_level_without_a_hostname_level():
    cluster = racks({"a/x": [8, 2, 2]})
    assert chosen(cluster, group(4, 1), prefer(), levels=("block", "rack")) == {"axn0": 4}


def test_a_tree_goes_to_the_domain_that_its_groups_prefer():
    cluster = cluster_of(node("a/x/plain"), node("a/y/fast", labels={"disk": "fast"}))
    for preferences, expected in ((None, "plain"), (prefer(labels=[FAST]), "fast")):
        groups = tuple(group(1, gpus, name=f"g{gpus}", preferences=preferences) for gpus in (1, 2))
        pods = answer(cluster, GroupTree("all", groups, required="rack")).pods
        assert pods == {"g1": ((expected, 1),), "g2": ((expected, 1),)}


def random_case(rng):
    paths = [f"{rng.choice('abc')}/{rng.choice('xy')}/n{index}" for index in range(rng.randint(1, 7))]
    nodes = [node(path, rng.randint(0, 4), labels=rng.choice([{}, {"disk": "fast"}])) for path in paths]
    size = rng.choice([1, 1, 2, 3])
    gang = group(
        size * rng.randint(1, 6 // size),
        1,
        required=rng.choice([None, None, *LEVELS]),
        preferred=rng.choice([None, *LEVELS]),
        slices=(Slice(rng.choice(LEVELS), size),) if size > 1 else (),
        spreads=tuple(Spreading(level, rng.randint(1, 4)) for level in rng.sample(LEVELS, rng.randint(0, 2))),
    )
    links = [link("block", rng.randint(0, 9), *ends) for ends in ("", "ab", "bc")]
    links += [link("rack", rng.randint(0, 9), "x", "y"), link(HOST, rng.randint(0, 9), "n0", "n1")]
    return nodes, gang, prefer(rng.randint(0, 5), rng.randint(0, 5), [FAST, {"key": "rack"}], links)


def test_with_or_without_preferences_a_group_is_placed_validly_exactly_when_it_can_be():
    placed = changed = 0
    for seed in range(400):
        nodes, gang, preferences = random_case(Random(seed))
        answers = [answer(cluster_of(*nodes), replace(gang, preferences=p)) for p in (None, preferences)]
        possible = any_placement(nodes, LEVELS, gang)
        for each in answers:
            assert isinstance(each, Placed) == possible, seed
            assert not possible or violations(nodes, LEVELS, gang, each.pods) == [], seed
        placed += possible
        changed += answers[0] != answers[1]
    assert 100 < placed < 350
    assert changed > 20
