"""WorkloadPriorityClass."""

from pydantic import Field

from crds.fields import Int32
from crds.meta import Resource


class WorkloadPriorityClass(Resource):
    """A named priority for queueing and preemption, which leaves the pods' own priority alone."""

    value: Int32 = Field(description="Higher values go first.")
    description: str = Field("", max_length=2048, description="When to use this class.")
