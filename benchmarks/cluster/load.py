"""A load file, in the format of Kueue's scheduler benchmark, as objects and streams of submissions."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import yaml

from crds import kinds
from crds.kinds import Body, Kind
from crds.labels import HOSTNAME

QUEUE = "main"
_NODE_GROUP = "benchmark"
_TOPOLOGY_FIELDS = {
    "required": "required",
    "preferred": "preferred",
    "balanced": "podSetSliceRequiredTopology",
}


@dataclass(frozen=True, slots=True)
class Shape:
    name: str
    run_time: float
    priority: int
    cpu_per_pod: str
    pods: int = 1
    topology_request: Body | None = None

    @property
    def size(self) -> str:
        """`large` for both `large` and `large-required-rack`."""
        return self.name.partition("-")[0]

    @classmethod
    def of(cls, given: Body) -> "Shape":
        request = None
        if level := given.get("tasLevel"):
            request = {_TOPOLOGY_FIELDS[given["tasConstraint"]]: level}
            if size := given.get("sliceSize"):
                request["podSetSliceSize"] = size
        seconds, pods = given["runtimeMs"] / 1000, given.get("podCount", 1)
        return cls(given["className"], seconds, given["priority"], str(given["request"]), pods, request)


@dataclass(frozen=True, slots=True)
class Stream:
    """One submitter, who pauses before each submission."""

    namespace: str
    pause: float
    shapes: list[Shape]


@dataclass
class Load:
    objects: list[tuple[Kind, Body]] = field(default_factory=list)
    streams: list[Stream] = field(default_factory=list)
    calm: bool = False

    @property
    def size(self) -> int:
        return sum(len(stream.shapes) for stream in self.streams)

    def add(self, kind: Kind, name: str, namespace: str = "", **parts: object) -> Body:
        metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
        self.objects.append((kind, body := {"metadata": metadata, **parts}))
        return body


def read_load(path: Path, share: float = 1.0) -> Load:
    """With `share` of each submitter's Workloads, at the same pace."""
    given, load = yaml.safe_load(path.read_bytes()), Load()
    flavor = _add_flavor(load, given)
    for number, (cohort, queues) in enumerate(_queues(given)):
        name = f"{queues['className']}-{number}"
        _add_queue(load, name, cohort, flavor, queues)
        for each in queues["workloadsSets"]:
            shapes = [Shape.of(template) for template in each["workloads"]] * round(each["count"] * share)
            load.streams.append(Stream(name, each["creationIntervalMs"] / 1000, shapes))
    priorities = {shape.name: shape.priority for stream in load.streams for shape in stream.shapes}
    for name, value in priorities.items():
        load.add(kinds.WORKLOAD_PRIORITY_CLASS, name, value=value)
    return load


def trickle(load: Load, count: int, pause: float) -> Load:
    """The same cluster, with one submitter whose Workloads never have to wait."""
    first = load.streams[0]
    return Load(load.objects, [Stream(first.namespace, pause, first.shapes[:1] * count)], calm=True)


def _queues(given: Body) -> Iterator[tuple[str, Body]]:
    for cohorts in given["cohorts"]:
        for index, queues in product(range(cohorts["count"]), cohorts["queuesSets"]):
            yield from [(f"{cohorts['className']}-{index}", queues)] * queues["count"]


def _add_queue(load: Load, name: str, cohort: str, flavor: str, given: Body) -> None:
    quota = {"name": "cpu", **{limit: str(given[limit]) for limit in ("nominalQuota", "borrowingLimit")}}
    spec = {
        "cohortName": cohort,
        "namespaceSelector": {},
        "preemption": {policy: given[policy] for policy in ("reclaimWithinCohort", "withinClusterQueue")},
        "resourceGroups": [
            {"coveredResources": ["cpu"], "flavors": [{"name": flavor, "resources": [quota]}]}
        ],
    }
    load.add(kinds.NAMESPACE, name)
    load.add(kinds.CLUSTER_QUEUE, name, spec=spec)
    load.add(kinds.LOCAL_QUEUE, QUEUE, name, spec={"clusterQueue": name})


def _add_flavor(load: Load, given: Body) -> str:
    flavor, topology = given.get("resourceFlavor", {"name": "default"}), given.get("topology")
    spec: Body = {}
    if topology:
        levels, group = topology["levels"], {flavor["nodeLabel"]: _NODE_GROUP}
        load.add(
            kinds.TOPOLOGY, topology["name"], spec={"levels": [{"nodeLabel": e["nodeLabel"]} for e in levels]}
        )
        spec = {"nodeLabels": group, "topologyName": topology["name"]}
        status = {
            "allocatable": levels[-1]["capacity"] | {"pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        for path in product(*([f"{each['name']}-{n}" for n in range(each["count"])] for each in levels)):
            name, labels = "-".join(path), {e["nodeLabel"]: v for e, v in zip(levels, path, strict=True)}
            node = load.add(kinds.NODE, name, status=status)
            node["metadata"]["labels"] = labels | group | {HOSTNAME: name}
    load.add(kinds.RESOURCE_FLAVOR, flavor["name"], spec=spec)
    return str(flavor["name"])
