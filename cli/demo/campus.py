"""The larger fleet, with more teams, that `muster demo --stay` grows into."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from cli.client import Client
from cli.gang import GPU, TPU
from crds.kinds import CLUSTER_QUEUE, COHORT, LOCAL_QUEUE, NODE, Body, Key, Kind
from crds.labels import HOSTNAME

QUEUE = "main"
_NODES_PER_DOMAIN = 4
_FLAVORS = {GPU: "h100", TPU: "v6e"}


class Team(NamedTuple):
    name: str
    cohort: str
    quota: dict[str, int]


TEAMS = (
    Team("language", "lab", {GPU: 160, TPU: 48}),
    Team("speech", "lab", {GPU: 64, TPU: 48}),
    Team("vision", "lab", {GPU: 96}),
    Team("robotics", "product", {GPU: 96}),
    Team("search", "product", {GPU: 96, TPU: 32}),
)


def grow(client: Client) -> None:
    """Sixteen racks and eight slices, of nodes like the first ones."""
    gpu, tpu = (client.get(NODE, Key("", name)) for name in ("gpu-a1-1", "tpu-s1-1"))
    items = [_manifest(COHORT, "campus")]
    items += [
        _manifest(COHORT, name, parentName="campus") for name in sorted({team.cohort for team in TEAMS})
    ]
    for team in TEAMS:
        items += _queues(team)
    for block, rack in ((block, f"{block}{number}") for block in "abcd" for number in range(1, 5)):
        items += _nodes(gpu, f"gpu-{rack}", {"example.com/block": block, "example.com/rack": rack})
    for number in range(1, 9):
        items += _nodes(tpu, f"tpu-s{number}", {"example.com/slice": f"s{number}"})
    client.apply([("campus", json.dumps({"apiVersion": "v1", "kind": "List", "items": items}).encode())])


def _nodes(model: Body, prefix: str, place: dict[str, str]) -> Iterator[Body]:
    for name in (f"{prefix}-{number}" for number in range(1, _NODES_PER_DOMAIN + 1)):
        labels = model["metadata"]["labels"] | place | {HOSTNAME: name}
        yield model | {"metadata": {"name": name, "labels": labels}}


def _queues(team: Team) -> Iterator[Body]:
    groups = [
        {
            "coveredResources": [resource],
            "flavors": [
                {"name": _FLAVORS[resource], "resources": [{"name": resource, "nominalQuota": owned}]}
            ],
        }
        for resource, owned in team.quota.items()
    ]
    yield _manifest(
        CLUSTER_QUEUE,
        team.name,
        cohortName=team.cohort,
        namespaceSelector={},
        preemption={"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        resourceGroups=groups,
    )
    local = _manifest(LOCAL_QUEUE, QUEUE, clusterQueue=team.name)
    yield local | {"metadata": {"namespace": team.name, "name": QUEUE}}


def _manifest(kind: Kind, name: str, **spec: object) -> Body:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name}, "spec": spec}
