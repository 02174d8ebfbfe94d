"""AdmissionCheck."""

from typing import Annotated

from pydantic import Field

from crds.fields import Name, cel, rule
from crds.meta import Conditions, Model, Resource


class CheckParameters(Model):
    """An object that configures the check."""

    api_group: Name = Field(description="Its API group.")
    kind: str = Field(min_length=1, max_length=63, description="Its kind.")
    name: Name = Field(description="Its name.")


class AdmissionCheckSpec(Model):
    """Who runs the check, and with what."""

    controller_name: Annotated[
        str,
        Field(min_length=1, max_length=253, description="The controller that answers for this check."),
        cel(rule("self == oldSelf", "cannot change; create another AdmissionCheck")),
    ]
    parameters: CheckParameters | None = None


class AdmissionCheckStatus(Model):
    """The check's controller sets the condition Active here."""

    conditions: Conditions = ()


class AdmissionCheck(Resource):
    """An approval that a Workload needs from another controller after it reserves quota."""

    spec: AdmissionCheckSpec
    status: AdmissionCheckStatus = AdmissionCheckStatus()
