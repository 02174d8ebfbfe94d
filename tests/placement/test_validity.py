import pytest

from placement.cluster import Layer
from placement.groups import GroupTree, Slice, Spreading, resources_of
from placement.validity import is_valid
from tests.support.placement_builders import LEVELS, cluster_of, group, node


def pair(**fields):
    return GroupTree("gang", (group(1, 5, name="p"), group(1, 3, name="q")), **fields)


@pytest.mark.parametrize(
    ("gang", "good", "bad"),
    [
        pytest.param(group(1), ["x0"], ["gone"], id="nodes exist"),
        pytest.param(group(1), ["x0"], ["down"], id="nodes are ready"),
        pytest.param(group(2), ["x0 x1"], ["x0"], id="all pods are there"),
        pytest.param(group(3, min_count=2), ["x0 x1"], ["x0"], id="a minimum is enough"),
        pytest.param(group(2), ["x0 x1"], ["x0 x0"], id="repeated nodes add up"),
        pytest.param(pair(), ["x0", "x0"], ["small", "small"], id="groups add up"),
        pytest.param(pair(required="rack"), ["x0", "x1"], ["x0", "y0"], id="required levels"),
        pytest.param(pair(exclusive="rack"), ["x0", "y0"], ["x0", "x1"], id="exclusive children"),
        pytest.param(pair(min_children=1), ["", "y0"], ["", ""], id="enough children"),
        pytest.param(group(2, spreads=(Spreading("rack", 1),)), ["x0 y0"], ["x0 x1"], id="spreading"),
        pytest.param(group(4, 4, slices=(Slice("rack", 2),)), ["x0 x1 y0 y0"], ["x0 y0 x1 y0"], id="slices"),
    ],
)
def test_each_rule_is_checked(gang, good, bad):
    nodes = [*map(node, ("a/x/x0", "a/x/x1", "a/y/y0")), node("a/y/small", 7), node("a/y/down", ready=False)]
    view = cluster_of(*nodes).view(LEVELS, {})
    room = view.free_room(resources_of(gang), Layer.BOTH)

    def judge(hosts):
        names = "pq" if isinstance(gang, GroupTree) else ["main"]
        pods = {
            name: tuple((host, 1) for host in each.split()) for name, each in zip(names, hosts, strict=True)
        }
        return is_valid(view, gang, pods, room)

    assert judge(good)
    assert not judge(bad)
