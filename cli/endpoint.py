"""Where the server is, which token it is shown, and whom to trust for it."""

import ssl
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

import httpx

from cli.errors import CommandFailed, Exit
from cli.identity import Identity
from cli.settings import Settings


@dataclass(frozen=True)
class Endpoint:
    url: str
    token: str = field(repr=False)
    authority: Path | None = None

    @classmethod
    def of(cls, identity: Identity) -> "Endpoint":
        settings = Settings()
        if not settings.url:
            raise CommandFailed(
                "MUSTER_URL is not set. `muster serve` says what to set it to; on a cluster, it is the "
                "address of the controller's --api-port.",
                Exit.NO_ACCESS,
            )
        if token := settings.bearer_token():
            return cls(settings.url, token, settings.ca_file)
        if identity.cluster_user is None:
            message = "MUSTER_TOKEN is not set. `muster serve` says what to set it to; or give --kubeconfig."
            raise CommandFailed(message, Exit.NO_ACCESS)
        endpoint = cls(settings.url, identity.cluster_user.token, settings.ca_file)
        if endpoint.address.scheme != "https" and not endpoint.is_loopback:
            raise CommandFailed(
                f"MUSTER_URL is {settings.url}, where others could read your cluster's token on its way. "
                "Use https://, or `kubectl port-forward` and http://127.0.0.1:PORT.",
                Exit.NO_ACCESS,
            )
        return endpoint

    @property
    def address(self) -> httpx.URL:
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise CommandFailed(f"MUSTER_URL is {self.url!r}. Write it as http://HOST:PORT.", Exit.BAD_INPUT)
        return address

    @property
    def is_loopback(self) -> bool:
        host = self.address.host
        try:
            return ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"

    @property
    def trust(self) -> ssl.SSLContext | bool:
        if self.address.scheme == "http":
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # Loading the public authorities is slow.
        try:
            return ssl.create_default_context(cafile=self.authority) if self.authority else True
        except OSError as error:
            message = (
                f"MUSTER_CA_FILE is {self.authority}: {error.strerror}. Name a file of PEM certificates."
            )
            raise CommandFailed(message, Exit.BAD_INPUT) from None
