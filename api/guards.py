"""What every request passes before it reaches a route: the token check and the size limit."""

from dataclasses import dataclass
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import problems
from api.access.callers import Authenticator

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/openapi.json"})
MAX_BODY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class RequireToken:
    """Closes every path that is not listed as open, so that a new route cannot forget to."""

    app: ASGIApp
    authenticator: Authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in OPEN_PATHS or await self._identify(scope):
            await self.app(scope, receive, send)
            return
        detail = "The token is missing or wrong. Send the server's token as 'Authorization: Bearer TOKEN'."
        problem = problems.document(HTTPStatus.UNAUTHORIZED, detail)
        await problems.response(problem, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    async def _identify(self, scope: Scope) -> bool:
        scheme, _, token = Headers(scope=scope).get("authorization", "").partition(" ")
        caller = await self.authenticator.caller_with(token.strip()) if scheme.lower() == "bearer" else None
        scope.setdefault("state", {})["caller"] = caller
        return caller is not None


@dataclass(frozen=True)
class LimitBody:
    """Counts the bytes as they arrive, since a chunked request declares no length."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_BODY_BYTES:
                detail = f"The request is larger than {MAX_BODY_BYTES // 2**20} MiB. Send it in parts."
                raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, detail)
            return message

        await self.app(scope, counted, send)
