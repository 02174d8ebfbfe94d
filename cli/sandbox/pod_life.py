"""What a make-believe kubelet does next about a bound pod. Pure: the pod's status is its only memory."""

import re
from dataclasses import dataclass
from datetime import datetime

from crds.errors import shown
from crds.kinds import Body
from crds.meta import format_time

RUN_SECONDS = "muster.dev/run-seconds"
EXIT_CODE = "muster.dev/exit-code"

_LARGEST = {RUN_SECONDS: 999_999_999, EXIT_CODE: 255}
_KILLED_BY_SIGTERM = 143
_RESTART_BACKOFF_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Report:
    status: Body


@dataclass(frozen=True, slots=True)
class Remove:
    """Complete the pod's deletion."""


@dataclass(frozen=True, slots=True)
class Wait:
    seconds: float


def next_step(pod: Body, now: float) -> Report | Remove | Wait | None:
    metadata, phase = pod["metadata"], pod["status"].get("phase")
    if phase in ("Succeeded", "Failed"):
        return Remove() if metadata.get("deletionGracePeriodSeconds") else None
    if "deletionTimestamp" in metadata:
        return Report(_ended(pod, _KILLED_BY_SIGTERM, now))
    annotations = metadata.get("annotations") or {}
    if problem := _problem_in(annotations):
        return Report(_ended(pod, 1, now) | {"reason": "BadAnnotation", "message": problem})
    if phase != "Running" or (started := _started_at(pod)) is None:
        return Report(_running(pod, now, restarts=0))
    if RUN_SECONDS not in annotations:
        return None
    seconds, code = int(annotations[RUN_SECONDS]), int(annotations.get(EXIT_CODE, 0))
    policy = pod["spec"].get("restartPolicy", "Always")
    restarts = policy == "Always" or (policy == "OnFailure" and code != 0)
    end = datetime.fromisoformat(started).timestamp() + max(seconds, restarts * _RESTART_BACKOFF_SECONDS)
    if now < end:
        return Wait(end - now)
    return Report(_running(pod, now, _restart_count(pod) + 1) if restarts else _ended(pod, code, now))


def _problem_in(annotations: dict[str, str]) -> str | None:
    for key, largest in _LARGEST.items():
        value = annotations.get(key, "0")
        if not re.fullmatch("[0-9]{1,9}", value) or int(value) > largest:
            return f"metadata.annotations[{key}] is {shown(value)}; write a whole number from 0 to {largest}"
    return None


def _first_container(pod: Body) -> Body:
    return next(iter(pod["status"].get("containerStatuses") or ()), {})


def _started_at(pod: Body) -> str | None:
    started: str | None = _first_container(pod).get("state", {}).get("running", {}).get("startedAt")
    return started


def _restart_count(pod: Body) -> int:
    return int(_first_container(pod).get("restartCount", 0))


def _running(pod: Body, now: float, restarts: int) -> Body:
    return _status(pod, "Running", {"running": {"startedAt": format_time(now)}}, restarts, now)


def _ended(pod: Body, code: int, now: float) -> Body:
    terminated = {
        "exitCode": code,
        "reason": "Error" if code else "Completed",
        "startedAt": _started_at(pod),
        "finishedAt": format_time(now),
    }
    phase = "Failed" if code else "Succeeded"
    return _status(pod, phase, {"terminated": terminated}, _restart_count(pod), now)


def _status(pod: Body, phase: str, state: Body, restarts: int, now: float) -> Body:
    ready, moment = phase == "Running", format_time(now)
    own = {"Initialized": True, "ContainersReady": ready, "Ready": ready}
    others = [each for each in pod["status"].get("conditions") or () if each["type"] not in own]
    conditions = [{"type": type, "status": str(own[type]), "lastTransitionTime": moment} for type in own]
    container = {"imageID": "", "state": state, "ready": ready, "started": ready, "restartCount": restarts}
    return {
        "phase": phase,
        "startTime": pod["status"].get("startTime", moment),
        "conditions": [*others, *conditions],
        "containerStatuses": [
            {"name": each["name"], "image": each["image"], **container} for each in pod["spec"]["containers"]
        ],
    }
