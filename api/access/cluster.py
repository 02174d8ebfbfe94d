"""Callers on Kubernetes, whose API server says who they are and what they may do."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from api.access.callers import Need, digest_of
from api.access.memo import Memo
from controller.stores.kubernetes import KubernetesStore
from controller.stores.port import Store, StoreError, Unavailable
from crds.kinds import NAMESPACE, Body, Kind

log = logging.getLogger(__name__)

REMEMBERED_SECONDS = 5.0
_REMEMBERED_ANSWERS = 10_000
_TOKEN_FORM = re.compile(r"[!-~]{1,16384}")
_TOKEN_REVIEW = Kind("authentication.k8s.io", "v1", "TokenReview", "tokenreviews")
_ACCESS_REVIEW = Kind("authorization.k8s.io", "v1", "SubjectAccessReview", "subjectaccessreviews")


class ClusterAuthenticator:
    def __init__(self, store: KubernetesStore) -> None:
        self._store = store
        self._users: Memo[Body | None] = Memo(REMEMBERED_SECONDS, _REMEMBERED_ANSWERS)
        self._rights: Memo[bool] = Memo(REMEMBERED_SECONDS, _REMEMBERED_ANSWERS)

    async def caller_with(self, token: str) -> "ClusterCaller | None":
        if not _TOKEN_FORM.fullmatch(token):
            return None
        user = await self._users.get(digest_of(token), partial(self._review_token, token))
        if user is None:
            return None
        return ClusterCaller(user, self._store.with_token(token), token, self)

    async def allows(self, caller: "ClusterCaller", need: Need) -> bool:
        question = (digest_of(caller.token), need)
        return await self._rights.get(question, partial(self._review_access, caller.user, need))

    async def _review_token(self, token: str) -> Body | None:
        status = await self._review(_TOKEN_REVIEW, {"token": token})
        user: Body | None = status["user"] if status.get("authenticated") else None
        return user

    async def _review_access(self, user: Body, need: Need) -> bool:
        # The API server counts a Namespace as being in itself.
        namespace = need.namespace if need.kind.namespaced else need.name if need.kind == NAMESPACE else ""
        attributes = {
            "verb": need.verb,
            "group": need.kind.group,
            "version": need.kind.version,
            "resource": need.kind.plural,
            "subresource": need.subresource,
            "namespace": namespace,
            "name": need.name,
        }
        subject = {"user": user["username"]} | {part: user.get(part) for part in ("uid", "groups", "extra")}
        status = await self._review(_ACCESS_REVIEW, subject | {"resourceAttributes": attributes})
        return status.get("allowed") is True

    async def _review(self, kind: Kind, spec: Body) -> Body:
        try:
            status: Body = (await self._store.create(kind, {"spec": spec})).get("status", {})
        except StoreError as error:
            log.warning("Cannot create %s, so a caller is turned away: %s", kind.plural, error)
            raise Unavailable(f"The cluster did not answer a {kind.name}. See the server's log.") from error
        return status


@dataclass(frozen=True, slots=True)
class ClusterCaller:
    """Lives for one request."""

    user: Body
    store: Store
    token: str = field(repr=False)
    authenticator: ClusterAuthenticator
    _relied_on: set[Need] = field(default_factory=set)

    @property
    def name(self) -> str:
        return str(self.user["username"])

    async def may(self, need: Need) -> bool:
        allowed = await self.authenticator.allows(self, need)
        if allowed:
            self._relied_on.add(need)
        return allowed

    async def lapse(self) -> None:
        with suppress(Unavailable):
            while True:
                await asyncio.sleep(REMEMBERED_SECONDS)
                if not await self._stands():
                    return

    async def _stands(self) -> bool:
        if await self.authenticator.caller_with(self.token) is None:
            return False
        return all([await self.may(need) for need in list(self._relied_on)])
