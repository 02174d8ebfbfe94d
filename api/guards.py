"""What every request passes before it reaches a route: the token check and the size limit."""

import hmac
from dataclasses import dataclass
from http import HTTPStatus

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from api import problems

OPEN_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/openapi.json"})
MAX_BODY_BYTES = 16 * 2**20


@dataclass(frozen=True)
class RequireToken:
    """Closes every path that is not listed as open, so that a new route cannot forget to."""

    app: ASGIApp
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in OPEN_PATHS or self._authorized(Headers(scope=scope)):
            await self.app(scope, receive, send)
            return
        detail = "The token is missing or wrong. Send the server's token as 'Authorization: Bearer TOKEN'."
        problem = problems.document(HTTPStatus.UNAUTHORIZED, detail)
        await problems.response(problem, {"WWW-Authenticate": "Bearer"})(scope, receive, send)

    def _authorized(self, headers: Headers) -> bool:
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(offered.strip().encode("latin-1"), self.token.encode())
        return matches and scheme.lower() == "bearer"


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
