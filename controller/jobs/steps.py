"""What the life cycle can ask of the reconciler. A step is at most one write."""

from dataclasses import dataclass

from controller.jobs.adapter import Edit
from crds.kinds import Body


@dataclass(frozen=True, slots=True)
class Notice:
    """An Event on the job. As a step of its own, it is a warning that the job needs its user."""

    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class EditJob:
    job: Body
    edit: Edit
    notice: Notice | None = None


@dataclass(frozen=True, slots=True)
class CreateWorkload:
    body: Body
    notice: Notice


@dataclass(frozen=True, slots=True)
class EditWorkload:
    workload: Body
    edit: Edit
    notice: Notice | None = None


@dataclass(frozen=True, slots=True)
class DeleteWorkload:
    workload: Body
    notice: Notice


@dataclass(frozen=True, slots=True)
class Wait:
    """Look again after this long, even if nothing changes."""

    seconds: float


Step = EditJob | CreateWorkload | EditWorkload | DeleteWorkload | Wait | Notice
