"""What the controller reports about queues and cohorts."""

from typing import Annotated

from pydantic import Field

from crds.fields import Int32, Int64, Keyed, Timestamp
from crds.meta import Conditions, Model
from crds.quantity import Quantity


class LocalResourceUsage(Model):
    """The use of one resource."""

    name: str = Field(description="The resource.")
    total: Quantity = Field(Quantity.parse(0), description="How much is used.")


class ResourceUsage(LocalResourceUsage):
    """The use of one resource."""

    borrowed: Quantity = Field(Quantity.parse(0), description="The part of it above the nominal quota.")


class LocalFlavorUsage(Model):
    """The use of one flavor."""

    name: str = Field(description="The flavor.")
    resources: Annotated[tuple[LocalResourceUsage, ...], Keyed("name")] = Field(
        (), description="By resource."
    )


class FlavorUsage(Model):
    """The use of one flavor."""

    name: str = Field(description="The flavor.")
    resources: Annotated[tuple[ResourceUsage, ...], Keyed("name")] = Field((), description="By resource.")


class FairSharingStatus(Model):
    """The standing under fair sharing."""

    weighted_share: Int64 = Field(
        0, description="The largest borrowed share, in thousandths, over the weight."
    )


class AdmissionFairSharingStatus(Model):
    """Past use, which decays with time."""

    consumed_resources: dict[str, Quantity] = Field(default_factory=dict, description="By resource.")
    last_update: Timestamp = Field(0.0, description="When it was sampled.")


class LocalFairSharingStatus(FairSharingStatus):
    """The standing under fair sharing."""

    admission_fair_sharing_status: AdmissionFairSharingStatus | None = None


class _QueueStatus(Model):
    conditions: Conditions = ()
    pending_workloads: Int32 = Field(0, description="Workloads that wait for quota.")
    reserving_workloads: Int32 = Field(0, description="Workloads that hold quota.")
    admitted_workloads: Int32 = Field(0, description="Workloads that are admitted and unfinished.")


_RESERVED = "The quota that Workloads hold."
_USED = "The part of it held by admitted Workloads."


class ClusterQueueStatus(_QueueStatus):
    """The queue's state and use."""

    flavors_reservation: Annotated[tuple[FlavorUsage, ...], Keyed("name")] = Field((), description=_RESERVED)
    flavors_usage: Annotated[tuple[FlavorUsage, ...], Keyed("name")] = Field((), description=_USED)
    fair_sharing: FairSharingStatus = FairSharingStatus()


class LocalQueueStatus(_QueueStatus):
    """The queue's state and use."""

    flavors_reservation: Annotated[tuple[LocalFlavorUsage, ...], Keyed("name")] = Field(
        (), description=_RESERVED
    )
    flavors_usage: Annotated[tuple[LocalFlavorUsage, ...], Keyed("name")] = Field((), description=_USED)
    fair_sharing: LocalFairSharingStatus = LocalFairSharingStatus()


class CohortStatus(Model):
    """The cohort's state."""

    fair_sharing: FairSharingStatus = FairSharingStatus()
