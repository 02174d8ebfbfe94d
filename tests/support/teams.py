"""Two teams in one ClusterQueue, and a caller in each role: embedded, and under a real cluster's RBAC."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cli.sandbox.plane import Plane, running_plane
from crds.definitions import render
from tests.support.access import account_token, bearer, issue_token, serving_on
from tests.support.account import chart_account
from tests.support.rights import OWN
from tests.support.server import QUICKSTART, Server, serving

OTHER = "umbra"
"""The other team's namespace, and a part of all its jobs' names and labels."""

ROLES = {
    "admin": ("admin",),
    "viewer": ("viewer",),
    "submitter": ("submitter", OWN),
    "outsider": ("submitter", OTHER),
}
_SPARE = """
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: spare}
spec:
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors: [{name: h100, resources: [{name: nvidia.com/gpu, nominalQuota: 0}]}]
"""
_TEAM = """
{apiVersion: v1, kind: Namespace, metadata: {name: TEAM}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: TEAM, name: main}
spec: {clusterQueue: research}
"""


@dataclass
class Teams:
    server: Server
    tokens: dict
    plane: Plane | None = None

    def __post_init__(self):
        files = [QUICKSTART.read_text(), _SPARE, *(_TEAM.replace("TEAM", team) for team in (OWN, OTHER))]
        response = self.server.apply(*((f"{number}.yaml", text) for number, text in enumerate(files)))
        assert response.is_success, response.text

    def open(self, role, method, path, *, headers=None, **options):
        """An answer whose body is yet to be read."""
        http = self.server.http
        request = http.build_request(method, path, headers=headers, **options)
        del request.headers["Authorization"]
        request.headers.update({} if role == "none" else bearer(self.tokens[role]))
        return http.send(request, stream=True)

    def ask(self, role, method, path, **options):
        response = self.open(role, method, path, **options)
        if response.headers.get("content-type", "").startswith(("text/event-stream", "application/x-ndjson")):
            response.close()
        else:
            response.read()
        return response


@pytest.fixture(scope="module")
def embedded_teams(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as server:
        yield Teams(server, {name: issue_token(server, f"the-{name}", *role) for name, role in ROLES.items()})


@pytest.fixture(scope="module")
def cluster_teams(plane_assets):
    """The controller has a client certificate, and no more than the chart's rights."""
    with TemporaryDirectory(prefix="muster-plane-") as name:
        folder, own = Path(name), Path(name) / "controller"
        own.mkdir()
        user = _write_client_certificate(own, "the-controller")
        flags = {"client-ca-file": user["client-certificate"]}
        with running_plane(plane_assets, folder, render(), api_server_flags=flags) as plane:
            chart_account(plane.kubeconfig, api=True, also={"kind": "User", "name": "the-controller"})
            with serving_on(plane, own, user=user) as server:
                tokens = {name: account_token(plane, f"the-{name}", *role) for name, role in ROLES.items()}
                yield Teams(server, tokens, plane)
                assert server.process.stop() == 0


@pytest.fixture(params=["embedded", pytest.param("cluster", marks=pytest.mark.cluster)])
def teams(request):
    return request.getfixturevalue(f"{request.param}_teams")


def _write_client_certificate(folder, user):
    """It is its own authority. Returns the user's entry for a kubeconfig."""
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    name, day = x509.Name.from_rfc4514_string(f"CN={user}"), timedelta(days=1)
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    (folder / "crt").write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return {"client-certificate": str(folder / "crt"), "client-key": str(folder / "key")}
