"""ProvisioningRequestConfig."""

from typing import Annotated, Literal

from pydantic import Field

from crds.fields import Int32, Keyed, LabelKey, Name, Schema, stored
from crds.meta import Model, Resource

PARAMETER_PREFIX = "provreq.kueue.x-k8s.io/"
CONTROLLER_NAME = "kueue.x-k8s.io/provisioning-request"


class RetryStrategy(Model):
    """What happens after a request fails."""

    backoff_limit_count: Annotated[Int32, stored(3)] = Field(
        3, description="Retries before the check rejects."
    )
    backoff_base_seconds: Annotated[Int32, stored(60)] = Field(
        60, description="The first pause; each later one doubles."
    )
    backoff_max_seconds: Annotated[Int32, stored(1800)] = Field(1800, description="The longest pause.")


class SelectorFromDetail(Model):
    """A node label whose value the autoscaler reports."""

    key: LabelKey = Field(description="The label.")
    value_from_provisioning_class_detail: str = Field(
        min_length=1,
        max_length=32768,
        description="The key in the request's status.provisioningClassDetails.",
    )


class ProvisionedPodUpdates(Model):
    """What steers the pods to the nodes that were provisioned."""

    node_selector: Annotated[tuple[SelectorFromDetail, ...], Keyed("key")] = Field(
        (), max_length=8, description="Labels to require."
    )


_DEFAULT_RETRIES = {"backoffBaseSeconds": 60, "backoffLimitCount": 3, "backoffMaxSeconds": 1800}


class ProvisioningRequestConfigSpec(Model):
    """How to ask the autoscaler for a Workload's nodes."""

    provisioning_class_name: Name = Field(description="The autoscaler's mode of provisioning.")
    parameters: dict[str, Annotated[str, Field(max_length=255)]] = Field(
        default_factory=dict, max_length=100, description="Passed on to that mode."
    )
    managed_resources: Annotated[tuple[str, ...], Schema({"x-kubernetes-list-type": "set"})] = Field(
        (), max_length=100, description="Only pod sets that request one of these are asked for; all if empty."
    )
    retry_strategy: Annotated[RetryStrategy, stored(_DEFAULT_RETRIES)] = RetryStrategy()
    pod_set_updates: ProvisionedPodUpdates = ProvisionedPodUpdates()
    pod_set_merge_policy: (
        Literal["IdenticalPodTemplates", "IdenticalWorkloadSchedulingRequirements"] | None
    ) = Field(None, description="Which pod sets are asked for as one; none if unset.")


class ProvisioningRequestConfig(Resource):
    """The settings of an AdmissionCheck that has a cluster autoscaler provide the nodes."""

    spec: ProvisioningRequestConfigSpec
