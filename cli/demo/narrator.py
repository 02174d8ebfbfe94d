"""Tells what the server has stored, a few lines at a time."""

from collections import Counter, defaultdict

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from cli.client import Client
from cli.gang import GPU, TPU
from cli.output import table
from cli.summaries import State, WorkloadSummary, quota_use, summarize
from cli.tables import Row
from crds.kinds import CLUSTER_QUEUE, NODE, WORKLOAD, Body, Key

_UNITS = {GPU: "GPUs", TPU: "TPU chips"}
_GROUPINGS = {"example.com/rack": "rack", "example.com/slice": "slice"}
_WIDEST = 100
_INDENT = 3


class Narrator:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._console = Console(highlight=False)
        self._console.width = min(self._console.width, _WIDEST)
        self._nodes = {node["metadata"]["name"]: node for node in client.list(NODE)["items"]}

    def fleet(self) -> None:
        self._console.print(Text("An embedded Muster server, with an example fleet", "bold"))
        for resource, unit in _UNITS.items():
            nodes = [node for node in self._nodes.values() if resource in node["status"]["allocatable"]]
            total = sum(int(node["status"]["allocatable"][resource]) for node in nodes)
            places = Counter(level for level, _ in {_place(node) for node in nodes})
            spread = " and ".join(f"{count} {level}s" for level, count in places.items())
            self._tell(Text(f"{total} {unit} on {len(nodes)} nodes in {spread}"))
        self._console.print()
        self._quota()

    def step(self, title: str, command: str) -> None:
        self._heading(title)
        line = f"$ {command}"
        if _INDENT + len(line) > self._console.width:
            line = line.replace(" --", " \\\n    --", 1)
        self._tell(Text(line, "dim"))

    def admission(self, key: Key) -> None:
        body = self._client.get(WORKLOAD, key)
        summary = summarize(body)
        admission = body["status"]["admission"]
        pods = sum(assignment["count"] for assignment in admission["podSetAssignments"])
        self._tell(
            Text.assemble(
                (summary.state, "bold green"), f" {key}: {pods} pods on {', '.join(summary.flavors)}"
            )
        )
        for place, nodes in self._by_place(summary).items():
            self._tell(Text(f"  {place}: {' '.join(nodes)}"))
        queue = admission["clusterQueue"]
        for use in quota_use(self._client.get(CLUSTER_QUEUE, Key("", queue))):
            if use.borrowed != "0":
                held = (
                    f" {use.borrowed} {_UNITS[use.resource]}: {queue} owns {use.nominal} and uses {use.used}"
                )
                self._tell(Text.assemble(("Borrows", "bold yellow"), held))
                self._console.print()
                self._quota()

    def eviction(self, key: Key, summary: WorkloadSummary) -> None:
        self._tell(Text.assemble((summary.state, "bold red"), f" {key}: {summary.why}"))

    def acknowledgement(self, key: Key) -> None:
        self._tell(Text(f"$ muster acknowledge {key.name} -n {key.namespace}", "dim"))

    def outcome(self) -> None:
        self._heading("Where things stand")
        self._quota()
        self._console.print()
        summaries = {Key.of(body): summarize(body) for body in self._client.list(WORKLOAD)["items"]}
        rows = [
            {"WORKLOAD": str(key), "STATE": summary.state, "ON": ", ".join(self._by_place(summary))}
            for key, summary in summaries.items()
        ]
        self._tell(table(rows))
        for key, summary in summaries.items():
            if summary.state is State.PENDING:
                self._console.print()
                self._tell(Text(f"{key}: {summary.why}"))

    def _quota(self) -> None:
        rows: list[Row] = [
            {
                "TEAM": queue["metadata"]["name"],
                "QUOTA": f"{use.flavor} {_UNITS[use.resource]}",
                "OWNS": use.nominal,
                "USES": use.used,
                "BORROWS": use.borrowed,
            }
            for queue in self._client.list(CLUSTER_QUEUE)["items"]
            for use in quota_use(queue)
        ]
        self._tell(table(rows))

    def _by_place(self, summary: WorkloadSummary) -> dict[str, list[str]]:
        places = defaultdict(list)
        for name in summary.nodes:
            places[" ".join(_place(self._nodes[name]))].append(name)
        return places

    def _heading(self, title: str) -> None:
        self._console.print(Text(f"\n{title}", "bold"))

    def _tell(self, what: RenderableType) -> None:
        self._console.print(Padding.indent(what, _INDENT))


def _place(node: Body) -> tuple[str, str]:
    labels = node["metadata"]["labels"]
    return next((level, labels[label]) for label, level in _GROUPINGS.items() if label in labels)
