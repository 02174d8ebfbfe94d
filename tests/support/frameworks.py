"""A sample job of every kind, with the statuses that its controller would report."""

from dataclasses import dataclass

from controller.jobs.frameworks import ADAPTERS
from controller.jobs.job_set import EXCLUSIVE_TOPOLOGY
from crds import job_kinds, labels
from crds.kinds import JOB, Body, Kind
from tests.support.job_pair import true
from tests.support.jobs import GPU, job


def template(gpus=1, resource=GPU, annotations=None, **pod):
    container = {"name": "main", "image": "train", "resources": {"limits": {resource: str(gpus)}}}
    metadata = {"metadata": {"annotations": annotations}} if annotations else {}
    return metadata | {"spec": {"restartPolicy": "Never", "containers": [container], **pod}}


def manifest(kind, spec, name="train", queue="team", **metadata):
    queued = {"labels": {labels.QUEUE_NAME: queue}} if queue else {}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {"name": name, **queued, **metadata},
        "spec": spec,
    }


def replicated(name, replicas, pods, pod=None):
    spec = {"parallelism": pods, "completions": pods, "template": pod or template()}
    return {"name": name, "replicas": replicas, "template": {"spec": spec}}


def job_set(*children, exclusive=None, **fields):
    annotations = {"annotations": {EXCLUSIVE_TOPOLOGY: exclusive}} if exclusive else {}
    return manifest(job_kinds.JOB_SET, {"replicatedJobs": list(children)}, **annotations, **fields)


def adapter_of(kind):
    return ADAPTERS[job_kinds.framework_name(kind)]


@dataclass(frozen=True)
class Sample:
    kind: Kind
    spec: Body
    counts: dict
    running: Body
    stopped: Body
    succeeded: Body | None = None
    failed: Body | None = None

    def job(self, **fields):
        return manifest(self.kind, self.spec, **fields)


def _conditions(name):
    return {"conditions": [true(name)]}


def _kubeflow(kind, field, **counts):
    return Sample(
        kind,
        {field: {name: {"replicas": count, "template": template()} for name, count in counts.items()}},
        {name.lower(): count for name, count in counts.items()},
        _conditions("Running") | {"replicaStatuses": {"Worker": {"active": 2}}},
        _conditions("Suspended") | {"replicaStatuses": {"Worker": {"active": 0}}},
        _conditions("Succeeded"),
        _conditions("Failed"),
    )


RAY_CLUSTER_SPEC = {
    "headGroupSpec": {"rayStartParams": {}, "template": template()},
    "workerGroupSpecs": [{"groupName": "gpus", "replicas": 2, "numOfHosts": 2, "template": template()}],
}
SAMPLES = {
    sample.kind: sample
    for sample in (
        Sample(
            JOB,
            job(gpus=1, suspend=False)["spec"],
            {"main": 2},
            {"active": 2, "ready": 2, "uncountedTerminatedPods": {}},
            _conditions("Suspended") | {"active": 0, "ready": 0},
            _conditions("Complete"),
            _conditions("Failed"),
        ),
        Sample(
            job_kinds.JOB_SET,
            job_set(replicated("driver", 1, 1), replicated("workers", 2, 3))["spec"],
            {"driver": 1, "workers": 6},
            {
                "replicatedJobsStatus": [
                    {"name": "driver", "active": 1, "ready": 1},
                    {"name": "workers", "active": 2, "ready": 2},
                ]
            },
            _conditions("Suspended") | {"replicatedJobsStatus": [{"name": "workers", "suspended": 2}]},
            _conditions("Completed"),
            _conditions("Failed"),
        ),
        _kubeflow(job_kinds.PYTORCH_JOB, "pytorchReplicaSpecs", Master=1, Worker=2),
        _kubeflow(job_kinds.TF_JOB, "tfReplicaSpecs", Chief=1, PS=1, Worker=2, Evaluator=1),
        _kubeflow(job_kinds.XGBOOST_JOB, "xgbReplicaSpecs", Master=1, Worker=2),
        _kubeflow(job_kinds.PADDLE_JOB, "paddleReplicaSpecs", Master=1, Worker=2),
        _kubeflow(job_kinds.JAX_JOB, "jaxReplicaSpecs", Worker=2),
        _kubeflow(job_kinds.MPI_JOB, "mpiReplicaSpecs", Launcher=1, Worker=2),
        Sample(
            job_kinds.RAY_JOB,
            {"rayClusterSpec": RAY_CLUSTER_SPEC, "shutdownAfterJobFinishes": True},
            {"head": 1, "gpus": 4, "submitter": 1},
            {"jobDeploymentStatus": "Running", "rayClusterStatus": {"state": "ready"}},
            {"jobDeploymentStatus": "Suspended", "rayClusterStatus": None},
            {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
            {"jobDeploymentStatus": "Complete", "jobStatus": "FAILED"},
        ),
        Sample(
            job_kinds.RAY_CLUSTER,
            RAY_CLUSTER_SPEC,
            {"head": 1, "gpus": 4},
            {"state": "ready"},
            {"state": "suspended"},
        ),
    )
}
