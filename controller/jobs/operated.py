"""What the adapters share whose jobs are run by an operator."""

from collections.abc import Mapping

from controller.jobs.adapter import Activity, Outcome
from crds.kinds import Body
from crds.merge_patch import merged

# All that an admission changes in a template, and all that operators let change.
SCHEDULING_FIELDS = (
    ("metadata", "labels"),
    ("metadata", "annotations"),
    ("spec", "nodeSelector"),
    ("spec", "tolerations"),
    ("spec", "schedulingGates"),
)


def scheduled_like(template: Body, model: Body) -> Body:
    """`template` with the scheduling fields of `model`."""
    result = template | {part: dict(template.get(part) or {}) for part in ("metadata", "spec")}
    for part, field in SCHEDULING_FIELDS:
        result[part].pop(field, None)
        if value := model.get(part, {}).get(field):
            result[part][field] = value
    return result


def with_template(holder: Body, model: Body) -> Body:
    """For an object that has its pod template in the field `template`."""
    return holder | {"template": scheduled_like(holder["template"], model)}


def annotated(template: Body, key: str, value: str) -> Body:
    return merged(template, {"metadata": {"annotations": {key: value}}})


def status_of(job: Body) -> Body:
    return job.get("status") or {}


def true_condition(job: Body, name: str) -> Body | None:
    conditions = status_of(job).get("conditions") or ()
    return next((each for each in conditions if each["type"] == name and each["status"] == "True"), None)


def outcome_by_condition(job: Body, kind: str, endings: Mapping[str, bool]) -> Outcome | None:
    """`endings` says of each condition that ends a job whether it is a success."""
    for ending, succeeded in endings.items():
        if condition := true_condition(job, ending):
            return Outcome(succeeded, condition.get("message") or f"The {kind} is {ending}")
    return None


def reported_outcome(job: Body) -> Outcome | None:
    """Without a cluster, a job of any kind ends with the conditions of a batch Job."""
    return outcome_by_condition(job, "job", {"Complete": True, "Failed": False})


def activity_of(job: Body, *, has_pods: bool, reports_suspension: bool) -> Activity:
    if has_pods:
        return Activity.ACTIVE
    never_edited = job["metadata"].get("generation", 1) == 1
    return Activity.INACTIVE if reports_suspension or never_edited else Activity.UNREPORTED
