"""Conversion for the API server, which drops every field that the new version lacks.

What only one version can say travels in an annotation, so that a write in the other does not erase it.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from pydantic import Field

from crds.conversion import V1BETA2, convert, part_of
from crds.kinds import MUSTER_GROUP, Body
from crds.meta import Model
from crds.pod_sets import SliceConstraint
from crds.queues import ConcurrentAdmissionPolicy
from crds.workload import PreemptionGate
from crds.workload_status import PreemptionGateState

NEWER_FIELDS = f"{MUSTER_GROUP}/v1beta2-fields"
LISTED_CHECKS = f"{MUSTER_GROUP}/v1beta1-admission-checks"
SLICE_LAYERS = "podsetSliceRequiredTopologyConstraints"


class _Spec(Model):
    concurrent_admission_policy: ConcurrentAdmissionPolicy | None = None
    preemption_gates: tuple[PreemptionGate, ...] = Field((), max_length=8)


class _Status(Model):
    preemption_gates: tuple[PreemptionGateState, ...] = Field((), max_length=8)


class _Request(Model):
    podset_slice_required_topology_constraints: tuple[SliceConstraint, ...] = Field((), max_length=3)


class _Carried(Model):
    """Users can write the annotation, and no schema checks what comes out of a conversion."""

    spec: _Spec | None = None
    status: _Status | None = None
    pod_sets: dict[str, _Request] = Field(default_factory=dict)


_ONLY_IN_V1BETA2 = {"spec": ("concurrentAdmissionPolicy", "preemptionGates"), "status": ("preemptionGates",)}


def convert_without_loss(body: Body, api_version: str) -> None:
    """Change a body of the other version in place."""
    if api_version == V1BETA2:
        _note_listed_checks(body)
        _unpack(body)
    else:
        _list_checks_again(body)
        _pack(body)
    convert(body, api_version)


def _note_listed_checks(queue: Body) -> None:
    if (spec := part_of(queue, "spec")).get("admissionChecks"):
        # Applied to a queue that Kueue stored, the list lands beside the strategy that it once became.
        spec.pop("admissionChecksStrategy", None)
        _annotate(queue, LISTED_CHECKS, "true")


def _list_checks_again(queue: Body) -> None:
    """Unless the list reads back as a list, an apply that changes or removes it does nothing."""
    rules = part_of(queue, "spec", "admissionChecksStrategy").get("admissionChecks")
    is_plain = isinstance(rules, list) and all(part_of(each).keys() == {"name"} for each in rules)
    if rules and is_plain and _take_annotation(queue, LISTED_CHECKS):
        del queue["spec"]["admissionChecksStrategy"]
        queue["spec"]["admissionChecks"] = [each["name"] for each in rules]


def _pack(body: Body) -> None:
    carried = {
        section: taken
        for section, names in _ONLY_IN_V1BETA2.items()
        if (taken := _take(part_of(body, section), *names))
    }
    if pod_sets := {name: taken for name, each in _requests(body) if (taken := _take(each, SLICE_LAYERS))}:
        carried["podSets"] = pod_sets
    _take_annotation(body, NEWER_FIELDS)
    if carried:
        _annotate(body, NEWER_FIELDS, json.dumps(carried, sort_keys=True))


def _unpack(body: Body) -> None:
    if (text := _take_annotation(body, NEWER_FIELDS)) is None:
        return
    with suppress(ValueError):
        carried = _Carried.model_validate_json(text).to_body()
        for section in _ONLY_IN_V1BETA2:
            if fields := carried.get(section):
                body[section] = part_of(body, section) | fields
        for name, request in _requests(body):
            request |= part_of(carried, "podSets", name)


def _annotate(body: Body, name: str, text: str) -> None:
    body["metadata"]["annotations"] = part_of(body, "metadata", "annotations") | {name: text}


def _take_annotation(body: Body, name: str) -> str | None:
    annotations = part_of(body, "metadata", "annotations")
    text: str | None = annotations.pop(name, None)
    if text is not None and not annotations:
        del body["metadata"]["annotations"]
    return text


def _take(part: Body, *names: str) -> Body:
    return {name: part.pop(name) for name in names if name in part}


def _requests(workload: Body) -> Iterator[tuple[str, Body]]:
    """Each pod set's name and topology request."""
    pod_sets = part_of(workload, "spec").get("podSets")
    for each in pod_sets if isinstance(pod_sets, list) else ():
        yield str(part_of(each).get("name", "main")), part_of(each, "topologyRequest")
