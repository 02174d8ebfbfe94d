"""The parts of a pod that admission and placement read. Lenient, since Kubernetes validates pods itself."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from crds.fields import AnnotationKey, Flag, Int32, Int64, LabelKey, LabelValue, Timestamp
from crds.kinds import Body
from crds.meta import Model, Partial, requirement_holds
from crds.quantity import Quantity


class Taint(Model):
    """Keeps away the pods that do not tolerate it."""

    key: str = Field(description="The taint's name.")
    value: str = Field("", description="The taint's value.")
    effect: str = Field(description="NoSchedule, PreferNoSchedule or NoExecute.")
    time_added: Timestamp | None = Field(None, description="When the taint was set.")


class Toleration(Model):
    """Lets a pod run in spite of a taint."""

    key: str = Field("", description="The taint's name; empty for any.")
    operator: Annotated[str, AfterValidator(lambda operator: operator or "Equal")] = Field(
        "Equal", description="Equal compares the value; Exists accepts any."
    )
    value: str = Field("", description="The taint's value.")
    effect: str = Field("", description="The taint's effect; empty for any.")
    toleration_seconds: Int64 | None = Field(None, description="How long to stay under a NoExecute taint.")

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        operator = "In" if self.operator == "Equal" else self.operator
        return requirement_holds(operator, (self.value,), taint.value)


class NodeSelectorRequirement(Model):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        return requirement_holds(self.operator, self.values, labels.get(self.key))


class NodeSelectorTerm(Model):
    match_expressions: tuple[NodeSelectorRequirement, ...] = ()
    match_fields: tuple[NodeSelectorRequirement, ...] = ()


class NodeSelector(Model):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(Model):
    required_during_scheduling_ignored_during_execution: NodeSelector | None = None
    preferred_during_scheduling_ignored_during_execution: tuple[Body, ...] = ()


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: Body | None = None
    pod_anti_affinity: Body | None = None


class ResourceRequirements(Model):
    requests: dict[str, Quantity] = Field(default_factory=dict)
    limits: dict[str, Quantity] = Field(default_factory=dict)
    claims: tuple[Body, ...] = ()


class _Kept(Partial):
    """Keeps the fields that it does not model, so that `to_body` gives the whole template back."""

    model_config = ConfigDict(extra="allow")


class ContainerPort(_Kept):
    container_port: Int32 = 0
    host_port: Int32 = 0
    protocol: str = "TCP"


class Container(_Kept):
    name: str = ""
    resources: ResourceRequirements = Field(default_factory=ResourceRequirements)
    restart_policy: str = ""
    ports: tuple[ContainerPort, ...] = ()


class PodSpec(_Kept):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: dict[str, Quantity] = Field(default_factory=dict)
    node_selector: dict[str, str] = Field(default_factory=dict)
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    runtime_class_name: str = ""
    priority_class_name: str = ""
    termination_grace_period_seconds: Int64 | None = None
    node_name: str = ""
    host_network: Flag = False
    topology_spread_constraints: tuple[Body, ...] = ()
    resource_claims: tuple[Body, ...] = ()
    scheduling_gates: tuple[Body, ...] = ()

    @property
    def required_node_terms(self) -> tuple[NodeSelectorTerm, ...]:
        """The alternatives of the required node affinity; empty if any node will do."""
        nodes = self.affinity.node_affinity if self.affinity else None
        required = nodes.required_during_scheduling_ignored_during_execution if nodes else None
        return required.node_selector_terms if required else ()


class TemplateMeta(_Kept):
    labels: dict[LabelKey, LabelValue] = Field(default_factory=dict)
    annotations: dict[AnnotationKey, str] = Field(default_factory=dict)


class PodTemplate(Model):
    metadata: TemplateMeta = Field(default_factory=TemplateMeta)
    spec: PodSpec = Field(default_factory=PodSpec)
