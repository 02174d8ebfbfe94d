"""Callers in each role: of the embedded server, and of a controller's API on a real control plane."""

import json
import re
from contextlib import contextmanager

import httpx
import pytest

from cli.sandbox.plane import kubeconfig_text
from tests.support.account import with_charts_rights
from tests.support.chart import NO_CRDS, of_kind, rendered
from tests.support.processes import muster
from tests.support.server import Server, environment
from tests.support.waiting import eventually

ACCOUNTS = "muster-system"


def bearer(token):
    """Headers for one request."""
    return {"Authorization": f"Bearer {token}"}


def client(url, token):
    return httpx.Client(base_url=url, headers=bearer(token) if token else {}, timeout=60, trust_env=False)


def issue_token(server, name, role, *namespaces, **order):
    """The secret of a new token of the embedded server."""
    order |= {"name": name, "role": role, "namespaces": namespaces}
    return server.http.post("/api/v1/tokens", json=order).raise_for_status().json()["token"]


def account_token(plane, name, role=None, *namespaces):
    """The token of a new service account, with the chart's roles for a viewer, submitter or admin."""
    subject = {"kind": "ServiceAccount", "name": name, "namespace": ACCOUNTS}

    def binding(cluster_role, namespace=None):
        return {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding" if namespace else "ClusterRoleBinding",
            "metadata": {"name": f"{name}-{cluster_role}", "namespace": namespace},
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": "ClusterRole",
                "name": f"muster-{cluster_role}",
            },
            "subjects": [subject],
        }

    objects = [
        *(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n}}
            for n in (ACCOUNTS, *namespaces)
        ),
        {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": ACCOUNTS}},
        *(binding(role, namespace) for namespace in namespaces),
    ]
    if role:
        objects.append(binding("queue-reader" if namespaces else role))
    plane.kubectl(
        "apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )
    return plane.kubectl("create", "token", name, "--namespace", ACCOUNTS).strip()


@contextmanager
def serving_on(plane, folder, *flags, user=None):
    """`muster controller` with its API. The Server's client is the cluster's administrator.

    `user` is the controller's entry in its kubeconfig, if it is not to have an account from the chart.
    """
    roles = of_kind(rendered(NO_CRDS), "ClusterRole")
    of_users = [role for role in roles if role["metadata"]["name"] != "muster-controller"]
    plane.kubectl("apply", "--filename=-", stdin="\n".join(map(json.dumps, of_users)))
    kubeconfig = folder / "kubeconfig"
    cluster = {"server": plane.server, "certificate-authority": str(plane.certificate)}
    kubeconfig.write_text(kubeconfig_text(cluster, user or {"token": plane.token}))
    log = folder / "controller.log"
    arguments = ("--kubeconfig", kubeconfig, "--database", folder / "ledger.db", "--api-port", "0", *flags)
    arguments = arguments if user else with_charts_rights(*arguments)
    with muster("controller", *arguments, log=log, env=environment()) as process:

        def announced():
            if not process.running:
                pytest.fail(process.last_words)
            return re.search(r"Serving the API at (http://[\d.:]+)", log.read_text())

        url = eventually(announced, 120)[1]
        with client(url, plane.token) as http:
            eventually(lambda: http.get("/readyz").is_success, 60)
            yield Server(process, url, http)


@pytest.fixture(scope="module")
def cluster_server(plane, tmp_path_factory):
    with serving_on(plane, tmp_path_factory.mktemp("controller")) as started:
        yield started
