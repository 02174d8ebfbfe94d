"""ResourceFlavor and Topology: the kinds of node, and how nodes are grouped."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator, Field

from crds.errors import InvalidInput, Problem, shown
from crds.fields import LabelKey, LabelValue, OptionalName, cel, repeats, rule
from crds.labels import HOSTNAME
from crds.meta import Checked, Model, Resource
from crds.pods import Taint, Toleration

_EFFECTS = ["NoSchedule", "PreferNoSchedule", "NoExecute"]
_EFFECT_FIX = "use NoSchedule, PreferNoSchedule or NoExecute"


def _toleration_problems(toleration: Toleration) -> Iterator[Problem]:
    if toleration.operator not in ("Equal", "Exists"):
        yield Problem("operator", f"{shown(toleration.operator)} is not an operator", "use Equal or Exists")
    elif toleration.operator == "Equal" and not toleration.key:
        yield Problem("key", "is empty", "name a taint, or set operator to Exists to tolerate all")
    elif toleration.operator == "Exists" and toleration.value:
        yield Problem("value", "Exists takes no value", "remove it, or set operator to Equal")
    if toleration.effect and toleration.effect not in _EFFECTS:
        yield Problem("effect", f"{shown(toleration.effect)} is not an effect", _EFFECT_FIX)
    if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
        yield Problem("tolerationSeconds", "applies only to NoExecute", "remove it, or set that effect")


def _valid_toleration(toleration: Toleration) -> Toleration:
    if problems := list(_toleration_problems(toleration)):
        raise InvalidInput(problems)
    return toleration


Tolerations = Annotated[
    tuple[Annotated[Toleration, AfterValidator(_valid_toleration)], ...], Field(max_length=8)
]


class ResourceFlavorSpec(Checked):
    """Which nodes the flavor stands for."""

    node_labels: dict[LabelKey, LabelValue] = Field(
        default_factory=dict, max_length=8, description="The nodes' labels; added to pods as a node selector."
    )
    node_taints: Annotated[
        tuple[Taint, ...],
        Field(max_length=8, description="Taints that a pod set must tolerate to get this flavor."),
        cel(rule(f"self.all(t, t.effect in {_EFFECTS})", _EFFECT_FIX)),
    ] = ()
    tolerations: Annotated[
        Tolerations,
        Field(description="Added to the pods that get this flavor."),
        cel(
            rule(
                "self.all(t, !has(t.operator) || t.operator in ['', 'Equal', 'Exists'])",
                "operator must be Equal or Exists",
            ),
            rule(
                "self.all(t, has(t.operator) && t.operator == 'Exists'"
                " ? !has(t.value) || t.value == '' : has(t.key) && t.key != '')",
                "Exists takes no value, and Equal needs a key",
            ),
            rule(f"self.all(t, !has(t.effect) || t.effect in {['', *_EFFECTS]})", _EFFECT_FIX),
            rule(
                "self.all(t, !has(t.tolerationSeconds) || has(t.effect) && t.effect == 'NoExecute')",
                "tolerationSeconds needs the effect NoExecute",
            ),
        ),
    ] = ()
    topology_name: OptionalName = Field("", description="The Topology by which pods are placed on the nodes.")

    def problems(self) -> Iterator[Problem]:
        if self.topology_name and not self.node_labels:
            yield Problem("nodeLabels", "is empty but topologyName is set", "add a label that the nodes have")
        for index, taint in enumerate(self.node_taints):
            if not taint.key:
                yield Problem(f"nodeTaints[{index}].key", "is empty", "name the taint")
            if taint.effect not in _EFFECTS:
                yield Problem(
                    f"nodeTaints[{index}].effect", f"{shown(taint.effect)} is not an effect", _EFFECT_FIX
                )
        yield from repeats(
            (f"nodeTaints[{i}]", f"{t.key}:{t.effect}") for i, t in enumerate(self.node_taints)
        )


FROZEN_BY_TOPOLOGY = ("topologyName", "nodeLabels", "tolerations")
_FLAVOR_RULES = cel(
    rule(
        "!has(self.topologyName) || self.topologyName == ''"
        " || has(self.nodeLabels) && size(self.nodeLabels) > 0",
        "a flavor with a topologyName needs at least one of nodeLabels",
    ),
    *(
        rule(
            f"!has(oldSelf.topologyName) || oldSelf.topologyName == '' || (has(self.{field})"
            f" ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field}))",
            f"{field} cannot change once topologyName is set; create another flavor",
        )
        for field in FROZEN_BY_TOPOLOGY
    ),
)


class ResourceFlavor(Resource):
    """A kind of node, such as one GPU model, for which queues hold quota."""

    spec: Annotated[ResourceFlavorSpec, _FLAVOR_RULES] = Field(default_factory=ResourceFlavorSpec)


class TopologyLevel(Model):
    """One level of grouping, such as a rack."""

    node_label: LabelKey = Field(description="The node label whose value names a domain of this level.")


class TopologySpec(Checked):
    """The levels of the hierarchy."""

    levels: Annotated[
        tuple[TopologyLevel, ...],
        Field(min_length=1, max_length=16, description="Widest first."),
        cel(
            rule("self == oldSelf", "cannot change; create another Topology"),
            rule("self.all(a, self.exists_one(b, a.nodeLabel == b.nodeLabel))", "list each label once"),
            rule(
                f"self.all(a, a.nodeLabel != '{HOSTNAME}') || self[size(self) - 1].nodeLabel == '{HOSTNAME}'",
                f"move {HOSTNAME} to the end",
            ),
        ),
    ]

    def problems(self) -> Iterator[Problem]:
        labels = [(f"levels[{index}].nodeLabel", level.node_label) for index, level in enumerate(self.levels)]
        yield from repeats(labels)
        for field, label in labels[:-1]:
            if label == HOSTNAME:
                yield Problem(field, f"{HOSTNAME} is the narrowest level", "move it to the end")


class Topology(Resource):
    """How nodes are grouped, so that a gang can be kept close together."""

    spec: TopologySpec
