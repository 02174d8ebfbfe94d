"""What the API server's refusals mean in the store port's terms."""

from controller.stores.port import (
    AlreadyExists,
    Conflict,
    Expired,
    Forbidden,
    KindNotServed,
    NotFound,
    Rejected,
    StoreError,
    Unavailable,
)
from crds.kinds import Body

LONGEST_RETRY_AFTER = 30.0


class Throttled(Unavailable):
    """The server did nothing, and asks for the request again after `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unauthenticated(Forbidden):
    """The credentials were refused, and fresh ones may do."""


def error_for(code: int, status: Body, retry_after: str | None = None) -> StoreError:
    """The error for an HTTP status code and its Status object, which a proxy's answer may lack."""
    message = f"{status.get('message') or 'the API server gave no reason'} (HTTP {code})"
    details = status.get("details") or {}
    causes = {cause.get("reason") for cause in details.get("causes") or ()}
    if code in (401, 403):
        return Unauthenticated(message) if code == 401 else Forbidden(message)
    if code == 404:
        return NotFound(message) if details.get("name") else KindNotServed(message)
    if code == 409:
        return AlreadyExists(message) if status.get("reason") == "AlreadyExists" else Conflict(message)
    if code == 410 or "ResourceVersionTooLarge" in causes:
        return Expired(message)
    if code == 429:
        asked = retry_after or str(details.get("retryAfterSeconds"))
        return Throttled(message, min(float(asked), LONGEST_RETRY_AFTER) if asked.isdecimal() else 1.0)
    if 400 <= code < 500 and code != 408:
        return Rejected(message)
    return Unavailable(message)
