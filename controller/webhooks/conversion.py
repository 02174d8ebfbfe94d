"""The answer to a ConversionReview. It needs nothing but the request."""

from controller.webhooks.reviews import MalformedReview, decoded, has_metadata
from crds.conversion import V1BETA1, V1BETA2
from crds.errors import shown
from crds.kinds import Body
from crds.round_trip import convert_without_loss

_HEADER = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview"}


def conversion_answer(data: bytes) -> Body:
    match decoded(data):
        case {"request": {"uid": str(uid), "desiredAPIVersion": str(desired), "objects": list(objects)}}:
            if all(map(has_metadata, objects)):
                return _HEADER | {"response": {"uid": uid} | _outcome(objects, desired)}
    raise MalformedReview("the request is not a ConversionReview with a uid, a version and objects")


def _outcome(objects: list[Body], desired: str) -> Body:
    for version in (desired, *(each.get("apiVersion") for each in objects)):
        if version not in (V1BETA1, V1BETA2):
            message = f"Muster converts between {V1BETA1} and {V1BETA2}, and does not know {shown(version)}"
            return {"result": {"status": "Failure", "message": message}}
    for each in objects:
        if each["apiVersion"] != desired:
            convert_without_loss(each, desired)
    return {"result": {"status": "Success"}, "convertedObjects": objects}
