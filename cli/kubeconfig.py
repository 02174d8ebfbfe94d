"""The bearer token and namespace of a kubeconfig's current context."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from cli.errors import CommandFailed, Exit
from controller.stores.credentials import IMPERSONATE, BadKubeconfig, Credentials


@dataclass(frozen=True)
class ClusterUser:
    namespace: str
    token: str = field(repr=False)


def cluster_user(kubeconfig: Path | None) -> ClusterUser:
    try:
        access = asyncio.run(Credentials(kubeconfig).access())
    except BadKubeconfig as error:
        raise CommandFailed(f"{error}, or set MUSTER_TOKEN.", Exit.NO_ACCESS) from None
    if IMPERSONATE in access.headers:
        message = "The kubeconfig's user impersonates another, and its token is its own. Set MUSTER_TOKEN."
        raise CommandFailed(message, Exit.NO_ACCESS)
    scheme, _, token = access.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not (token and token.isascii() and token.isprintable()):
        raise CommandFailed(
            "The kubeconfig's user has no bearer token, and a client certificate proves who you are only to "
            "the cluster itself. Use a context with a token or exec plugin, or a service account's token:\n"
            '  export MUSTER_TOKEN="$(kubectl create token ACCOUNT -n NAMESPACE)"',
            Exit.NO_ACCESS,
        )
    return ClusterUser(access.namespace, token)
