"""One test's share of a sandbox: a namespace with nodes and a queue of its own, and jobs to create in it."""

import json

from cli.sandbox import fleet
from crds import kinds, labels
from crds.workload import Workload
from tests.support.jobs import GPU, Team, holds
from tests.support.waiting import eventually

RANK_LABELS = (
    "batch.kubernetes.io/job-completion-index",
    "apps.kubernetes.io/pod-index",
    "kueue.x-k8s.io/pod-group-pod-index",
)
IN_ONE_RACK = {labels.REQUIRED_TOPOLOGY: fleet.RACK}


def template(name, gpus, annotations=IN_ONE_RACK, claimed=False):
    resources = {"claims": [{"name": "gpus"}]} if claimed else {"limits": {GPU: gpus}}
    spec = {"containers": [{"name": "main", "image": "example.com/none", "resources": resources}]}
    if claimed:
        spec["resourceClaims"] = [{"name": "gpus", "resourceClaimTemplateName": f"gpus-{gpus}"}]
    return {"metadata": {"labels": {"app": name}, "annotations": dict(annotations)}, "spec": spec}


def indexed_job(name, pods, gpus, *, urgent=False, job_annotations=None, **options):
    """Not suspended: that is the webhook's work."""
    pod = template(name, gpus, **options)
    pod["spec"]["restartPolicy"] = "Never"
    queued = {labels.QUEUE_NAME: "team"} | ({labels.PRIORITY_CLASS: "high"} if urgent else {})
    metadata = {"name": name, "labels": queued, "annotations": job_annotations or {}}
    spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods, "template": pod}
    return [{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}]


def pod_group(name, pods, gpus):
    def member(rank):
        pod = template(name, gpus)
        pod["spec"]["restartPolicy"] = "Never"
        # Names run against the ranks, so that an order by name would be noticed.
        pod["metadata"]["generateName"] = f"{name}-{pods - rank}-"
        pod["metadata"]["labels"] |= {
            labels.QUEUE_NAME: "team",
            "kueue.x-k8s.io/pod-group-name": name,
            "kueue.x-k8s.io/pod-group-pod-index": str(rank),
        }
        pod["metadata"]["annotations"] |= {
            "kueue.x-k8s.io/pod-group-total-count": str(pods),
            "kueue.x-k8s.io/pod-group-pod-index-label": "kueue.x-k8s.io/pod-group-pod-index",
        }
        return {"apiVersion": "v1", "kind": "Pod", **pod}

    return [member(rank) for rank in reversed(range(pods))]


def stateful_set(name, pods, gpus):
    metadata = {"name": name, "labels": {labels.QUEUE_NAME: "team"}}
    spec = {
        "replicas": pods,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": name}},
        "template": template(name, gpus),
    }
    return [{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": spec}]


def rank_of(pod):
    return next(
        int(pod["metadata"]["labels"][key]) for key in RANK_LABELS if key in pod["metadata"]["labels"]
    )


def uids(pods):
    return [pod["metadata"]["uid"] for pod in pods]


def is_gated(pod):
    return bool(pod["spec"].get("schedulingGates"))


class Lab(Team):
    def __init__(self, plane, client, name):
        super().__init__(client, name)
        self.plane = plane
        self.create(kinds.NAMESPACE, {"metadata": {"name": name}})

    def kubectl(self, *arguments, stdin=None):
        return self.plane.kubectl(f"--namespace={self.name}", *arguments, stdin=stdin)

    def submit(self, bodies):
        self.kubectl("create", "--filename=-", stdin="\n".join(map(json.dumps, bodies)))

    def add_rack(self, rack, nodes, claimed=False):
        for name in (f"{self.name}-{rack}-{number}" for number in range(nodes)):
            place = {"pool": self.name, fleet.BLOCK: self.name, fleet.RACK: rack}
            if claimed:
                self.create(kinds.RESOURCE_SLICE, fleet.gpu_slice(name, 8))
            self.create(kinds.NODE, fleet.node(name, place, {} if claimed else {GPU: 8}))

    def add_queue(self, gpus, claimed=False, **more):
        own, resource = {"metadata": {"name": self.name}}, fleet.CLAIMED_GPU if claimed else GPU
        flavor = {"nodeLabels": {"pool": self.name}, "topologyName": "gpu-network"}
        self.create(kinds.RESOURCE_FLAVOR, own | {"spec": flavor})
        quota = {"name": self.name, "resources": [{"name": resource, "nominalQuota": gpus}]}
        spec = {
            "namespaceSelector": {},
            "resourceGroups": [{"coveredResources": [resource], "flavors": [quota]}],
            "preemption": {"withinClusterQueue": "LowerPriority"},
        }
        self.create(kinds.CLUSTER_QUEUE, own | {"spec": spec | more})
        self.create(kinds.LOCAL_QUEUE, {"metadata": {"name": "team"}, "spec": {"clusterQueue": self.name}})

    def add_claim_template(self, gpus):
        request = {"name": "gpus", "exactly": {"deviceClassName": fleet.DRA_DRIVER, "count": gpus}}
        spec = {"spec": {"devices": {"requests": [request]}}}
        self.create(kinds.RESOURCE_CLAIM_TEMPLATE, {"metadata": {"name": f"gpus-{gpus}"}, "spec": spec})

    def workload(self, name):
        """The Workload of the job or group of this name; an assertion fails unless there is exactly one."""
        found = [each for each in self.list(kinds.WORKLOAD) if name in each["metadata"]["name"].split("-")]
        assert len(found) == 1, found
        return found[0]

    def pods(self, name):
        """Those that have not ended, by rank."""
        own = (pod for pod in self.list(kinds.POD) if pod["metadata"]["labels"].get("app") == name)
        return sorted((pod for pod in own if pod["status"]["phase"] in ("Pending", "Running")), key=rank_of)

    def assigned_nodes(self, name):
        """A node's name for each rank."""
        body = self.workload(name)
        assert holds(body, "Admitted"), body.get("status")
        (given,) = Workload.model_validate(body).status.admission.pod_set_assignments
        return [path[-1] for path, pods in given.topology_assignment.domains() for _ in range(pods)]

    def running_as_assigned(self, name, count):
        """Wait until each of `count` ranks runs on its assigned node, and return the pods."""

        def check():
            nodes, pods = self.assigned_nodes(name), self.pods(name)
            assert len(nodes) == count
            found = [(rank_of(pod), pod["spec"].get("nodeName"), pod["status"]["phase"]) for pod in pods]
            assert found == [(rank, node, "Running") for rank, node in enumerate(nodes)], (nodes, found)
            return pods

        return eventually(check)

    def finish(self, name):
        """Let the running pods succeed, and wait for the Workload to follow."""
        for pod in self.pods(name):
            patch = {"metadata": {"annotations": {"muster.dev/run-seconds": "0"}}}
            self.patch(kinds.POD, pod["metadata"]["name"], patch)
        eventually(lambda: holds(self.workload(name), "Finished"))

    def leftovers(self):
        """The gates and finalizers on its pods and Workloads."""
        return [
            (body["metadata"]["name"], mark)
            for body in (*self.list(kinds.POD), *self.list(kinds.WORKLOAD))
            for mark in (*body["metadata"].get("finalizers", ()), *body["spec"].get("schedulingGates", ()))
        ]

    def leaves_nothing_behind(self):
        def check():
            assert self.leftovers() == [], self.leftovers()
            return self.get(kinds.CLUSTER_QUEUE, self.name)["status"]["reservingWorkloads"] == 0

        eventually(check)
