"""Two teams that share a cohort on one server, each with a namespace, a queue and a token."""

from contextlib import contextmanager

import httpx
import yaml

from tests.support.server import gang

TEAMS = ("vision", "speech")
GPU = "nvidia.com/gpu"


def team_manifests():
    """Each owns 16 GPUs, and takes back what it has lent."""

    def made(kind, name, spec, **metadata):
        return {
            "apiVersion": "kueue.x-k8s.io/v1beta2",
            "kind": kind,
            "metadata": {"name": name, **metadata},
            "spec": spec,
        }

    quotas = [{"name": GPU, "nominalQuota": 16}, {"name": "cpu", "nominalQuota": "1500m", "lendingLimit": 1}]
    queue = {
        "cohortName": "lab",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [
            {"coveredResources": [GPU, "cpu"], "flavors": [{"name": "a100", "resources": quotas}]}
        ],
    }
    bodies = [made("ResourceFlavor", "a100", {})]
    for team in TEAMS:
        bodies += [
            made("ClusterQueue", team, queue),
            made("LocalQueue", "main", {"clusterQueue": team}, namespace=team),
        ]
    return "teams.yaml", "---\n".join(map(yaml.safe_dump, bodies)).encode()


def submit_as(server, team, name, pods=1, **spec):
    """It is released as soon as it is evicted."""
    workload = gang(name, pods, **spec)
    workload["spec"]["podSets"][0]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    server.http.post(f"/api/v1/namespaces/{team}/localqueues/main/submit", json=workload).raise_for_status()


def workload_of(server, team, name):
    return server.http.get(f"/api/v1/namespaces/{team}/workloads/{name}").raise_for_status().json()


@contextmanager
def member_of(server, team):
    """A client with a submitter's token, which is named after the team."""
    order = {"name": team, "role": "submitter", "namespaces": [team]}
    token = server.http.post("/api/v1/tokens", json=order).raise_for_status().json()["token"]
    try:
        headers = {"Authorization": f"Bearer {token}"}
        with httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False) as http:
            yield http
    finally:
        server.http.delete(f"/api/v1/tokens/{team}")
