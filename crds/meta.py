"""The base of every model, and the metadata that all kinds share."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from crds.errors import InvalidInput, Problem
from crds.fields import Flag, Int64, Keyed, LabelKey, LabelValue, Timestamp
from crds.fields import format_time as format_time
from crds.kinds import Body, Key

OPEN = "x-kubernetes-preserve-unknown-fields"
"""The schema keyword of an object that has more fields than its model."""
UNREAD = "x-unread"
"""The schema keyword that lists an object's real fields that its model leaves out."""


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, populate_by_name=True, defer_build=True)

    def to_body(self) -> Body:
        """The fields that were given, as JSON."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


class Partial(Model):
    """A model of only those fields of an object that Muster reads."""

    model_config = ConfigDict(json_schema_extra={OPEN: True})


class Checked(Model):
    """A model with rules that span fields."""

    def problems(self) -> Iterator[Problem]:
        """The broken rules, with paths relative to this object."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _obeys_rules(self) -> Self:
        if problems := list(self.problems()):
            raise InvalidInput(problems)
        return self


class OwnerReference(Model):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: Flag = False
    block_owner_deletion: Flag = False


class ObjectMeta(Model):
    model_config = ConfigDict(
        json_schema_extra={UNREAD: ["managedFields", "selfLink", "deletionGracePeriodSeconds"]}
    )

    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: Int64 = 0
    creation_timestamp: Timestamp = 0.0
    deletion_timestamp: Timestamp | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: tuple[str, ...] = ()
    owner_references: tuple[OwnerReference, ...] = ()


class Resource(Model):
    api_version: str = ""
    kind: str = ""
    metadata: ObjectMeta

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)


class Condition(Model):
    """One observation about an object."""

    type: str = Field(max_length=316, description="What is observed.")
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field("", max_length=1024, description="Why, as one word for programs.")
    message: str = Field("", max_length=32768, description="Why, for people.")
    last_transition_time: Timestamp = Field(0.0, description="When the status last changed.")
    observed_generation: Int64 = Field(0, description="The generation of the object that was observed.")


Conditions = Annotated[
    tuple[Condition, ...], Field(max_length=16, description="The object's state, by type."), Keyed("type")
]


def requirement_holds(operator: str, values: tuple[str, ...], value: str | None) -> bool:
    """Whether a label's value (None if absent) meets a selector's requirement."""
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            try:
                return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])
            except ValueError:
                return False
    return False


class LabelSelectorRequirement(Checked):
    """A test of one label."""

    key: LabelKey = Field(description="The label.")
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = Field(description="The test.")
    values: tuple[LabelValue, ...] = Field((), description="The values for In and NotIn.")

    def problems(self) -> Iterator[Problem]:
        if self.operator in ("In", "NotIn"):
            if not self.values:
                yield Problem("values", f"{self.operator} has no values", "list at least one")
        elif self.values:
            yield Problem("values", f"{self.operator} takes no values", "remove them, or use In or NotIn")


class LabelSelector(Model):
    """Selects the objects that pass every test; an empty selector selects all."""

    match_labels: dict[LabelKey, LabelValue] = Field(default_factory=dict, description="Labels to have.")
    match_expressions: tuple[LabelSelectorRequirement, ...] = Field((), description="Tests to pass.")

    @property
    def selects_all(self) -> bool:
        return not (self.match_labels or self.match_expressions)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in self.match_labels.items()) and all(
            requirement_holds(test.operator, test.values, labels.get(test.key))
            for test in self.match_expressions
        )


def without_managed_fields(body: Body) -> Body:
    """They are Kubernetes' own bookkeeping, and often half of an object."""
    if "managedFields" not in body["metadata"]:
        return body
    return body | {"metadata": {k: v for k, v in body["metadata"].items() if k != "managedFields"}}
