"""Who is asking. The API server says so in headers, which count only beside its client certificate."""

import asyncio
import logging
import ssl
from collections import defaultdict
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from aiohttp import web
from pydantic import TypeAdapter

from controller.stores.port import NotFound, Store, StoreError
from controller.visibility.refusals import Refusal
from controller.webhooks.tls import ServingTls
from crds.kinds import Body, Key, Kind

log = logging.getLogger(__name__)

CONFIG_MAP = Kind("", "v1", "ConfigMap", "configmaps", namespaced=True)
SETTINGS = Key("kube-system", "extension-apiserver-authentication")
PERIOD = 10.0
_NAMES = TypeAdapter(list[str] | None)


@dataclass(frozen=True, slots=True)
class _Settings:
    authorities: str
    allowed_names: list[str]
    """Of the certificate. If there are none, any name will do."""
    username_headers: list[str]
    uid_headers: list[str]
    group_headers: list[str]
    extra_prefixes: list[str]

    @classmethod
    def of(cls, data: Body) -> "_Settings":
        lists = ("allowed-names", "username-headers", "uid-headers", "group-headers", "extra-headers-prefix")
        return cls(
            data.get("requestheader-client-ca-file", ""),
            *(_NAMES.validate_json(data.get(f"requestheader-{name}") or "[]") or [] for name in lists),
        )


class FrontProxy:
    def __init__(self, store: Store, tls: ServingTls) -> None:
        self._store, self._tls = store, tls
        self._settings = _Settings.of({})
        self._reported = ""

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(PERIOD)
            await self.refresh()

    async def refresh(self) -> None:
        """Take up the cluster's settings. If they cannot be read, the last ones stand."""
        try:
            settings = _Settings.of(await self._published())
            self._tls.accept_clients_of(settings.authorities)
            self._settings, self._reported = settings, ""
        except (StoreError, OSError, ValueError) as error:
            if self._reported != str(error):
                self._reported = str(error)
                log.warning("The visibility API cannot use ConfigMap %s: %s", SETTINGS, error)

    async def _published(self) -> Body:
        try:
            return (await self._store.get(CONFIG_MAP, SETTINGS)).get("data") or {}
        except NotFound:
            return {}

    def subject_of(self, request: web.Request) -> Body:
        """The caller, as a SubjectAccessReview names one. Raises Refusal."""
        settings = self._settings
        connection: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        if not settings.authorities:
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE,
                f"Muster has no requestheader-client-ca-file from ConfigMap {SETTINGS}; "
                "bind the Role extension-apiserver-authentication-reader to it",
            )
        if connection and self._tls.is_outdated(connection):
            message = "The CA of the API server's client certificate has changed; try again"
            raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message, retryAfterSeconds=1)
        user = next(iter(_values(request, settings.username_headers)), None)
        if not (user and connection and self._is_the_proxy(connection.getpeercert())):
            raise Refusal(HTTPStatus.UNAUTHORIZED, "Ask through the cluster's API server")
        return {
            "user": user,
            "uid": next(iter(_values(request, settings.uid_headers)), ""),
            "groups": _values(request, settings.group_headers),
            "extra": _extra(request, settings.extra_prefixes),
        }

    def _is_the_proxy(self, certificate: dict[str, Any] | None) -> bool:
        """The handshake has checked who signed it."""
        if not certificate:
            return False
        names = [value for part in certificate["subject"] for key, value in part if key == "commonName"]
        allowed = self._settings.allowed_names
        return not allowed or (bool(names) and names[-1] in allowed)


def _values(request: web.Request, headers: list[str]) -> list[str]:
    return [value for header in headers for value in request.headers.getall(header, ()) if value]


def _extra(request: web.Request, prefixes: list[str]) -> dict[str, list[str]]:
    extra = defaultdict(list)
    for prefix in prefixes:
        for header, value in request.headers.items():
            if header.lower().startswith(prefix.lower()):
                extra[unquote(header[len(prefix) :].lower())].append(value)
    return extra
