"""Callers of the embedded server, known by their tokens."""

import hmac
from dataclasses import dataclass

from api.access.callers import Caller, Need
from controller.stores.port import Store


@dataclass(frozen=True, slots=True)
class _Administrator:
    name: str
    store: Store

    async def may(self, need: Need) -> bool:
        return True


@dataclass(frozen=True, slots=True)
class TokenAuthenticator:
    store: Store
    admin_token: str

    async def caller_with(self, token: str) -> Caller | None:
        matches = hmac.compare_digest(token.encode("latin-1"), self.admin_token.encode())
        return _Administrator("admin", self.store) if matches else None
