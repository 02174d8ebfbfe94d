"""The adapters for RayClusters, and for RayJobs that bring a cluster of their own."""

from collections.abc import Sequence

from controller.jobs.adapter import Activity, Edit, JobAdapter, Outcome, Role
from controller.jobs.fields import refusal
from controller.jobs.operated import activity_of, scheduled_like, status_of, with_template
from crds.job_kinds import RAY_CLUSTER, RAY_JOB
from crds.kinds import Body
from crds.merge_patch import difference, merged

_REPLICA_INDEX_LABEL = "ray.io/worker-group-replica-index"
_HOST_INDEX_LABEL = "ray.io/replica-host-index"
# What KubeRay gives the containers that it adds.
_AUTOSCALER = {side: {"cpu": "500m", "memory": "512Mi"} for side in ("requests", "limits")}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}
_SIDECAR = {"name": "ray-job-submitter", "resources": _SUBMITTER}


class RayClusterAdapter(JobAdapter):
    kind = RAY_CLUSTER

    def roles(self, job: Body) -> list[Role]:
        return _cluster_roles(job["spec"], "spec")

    def activity(self, job: Body) -> Activity:
        status = status_of(job)
        return activity_of(
            job,
            has_pods=self.pods_ready(job) or bool(status.get("availableWorkerReplicas")),
            reports_suspension=status.get("state") == "suspended",
        )

    def pods_ready(self, job: Body) -> bool:
        return status_of(job).get("state") == "ready"

    def outcome(self, job: Body) -> Outcome | None:
        """A cluster runs until it is deleted."""
        return None

    def rewrite(self, job: Body, roles: Sequence[Role], *, start: bool) -> Edit:
        return Edit({"spec": _cluster_patch(job["spec"], roles) | {"suspend": not start}})


class RayJobAdapter(JobAdapter):
    kind = RAY_JOB

    def ignores(self, job: Body) -> bool:
        return bool(job["spec"].get("clusterSelector"))

    def roles(self, job: Body) -> list[Role]:
        spec = job["spec"]
        if not (cluster := spec.get("rayClusterSpec")):
            return []
        sidecars = [_SIDECAR] if spec.get("submissionMode") == "SidecarMode" else []
        roles = _cluster_roles(cluster, "spec.rayClusterSpec", sidecars)
        if template := _submitter_template(spec):
            roles.append(Role("submitter", template, 1, "spec.submitterPodTemplate"))
        return roles

    def check(self, job: Body) -> None:
        if not job["spec"].get("rayClusterSpec"):
            raise refusal("spec.rayClusterSpec", "is missing", "describe the cluster that the job runs on")
        if not job["spec"].get("shutdownAfterJobFinishes"):
            problem = "is not true, so the cluster would outlast its quota"
            raise refusal("spec.shutdownAfterJobFinishes", problem, "set it to true")

    def activity(self, job: Body) -> Activity:
        state = status_of(job).get("jobDeploymentStatus")
        return activity_of(
            job, has_pods=bool(state) and state != "Suspended", reports_suspension=state == "Suspended"
        )

    def pods_ready(self, job: Body) -> bool:
        return (status_of(job).get("rayClusterStatus") or {}).get("state") == "ready"

    def outcome(self, job: Body) -> Outcome | None:
        status = status_of(job)
        if (state := status.get("jobDeploymentStatus")) not in ("Complete", "Failed", "ValidationFailed"):
            return None
        return Outcome(
            status.get("jobStatus") == "SUCCEEDED", status.get("message") or f"The RayJob is {state}"
        )

    def rewrite(self, job: Body, roles: Sequence[Role], *, start: bool) -> Edit:
        spec = job["spec"]
        patch = {"rayClusterSpec": _cluster_patch(spec["rayClusterSpec"], roles), "suspend": not start}
        if template := _submitter_template(spec):
            wanted = scheduled_like(template, roles[-1].template)
            patch["submitterPodTemplate"] = difference(spec.get("submitterPodTemplate", {}), wanted)
        return Edit({"spec": patch})


def _cluster_roles(cluster: Body, path: str, sidecars: Sequence[Body] = ()) -> list[Role]:
    head = cluster["headGroupSpec"]["template"]
    if cluster.get("enableInTreeAutoscaling"):
        resources = cluster.get("autoscalerOptions", {}).get("resources") or _AUTOSCALER
        sidecars = [{"name": "autoscaler", "resources": resources}, *sidecars]
    if sidecars:
        head = merged(head, {"spec": {"containers": [*_containers(head), *sidecars]}})
    workers = (
        _worker_role(group, f"{path}.workerGroupSpecs[{position}].template")
        for position, group in enumerate(cluster.get("workerGroupSpecs", ()))
    )
    return [Role("head", head, 1, f"{path}.headGroupSpec.template"), *workers]


def _worker_role(group: Body, path: str) -> Role:
    name, replicas, hosts = group["groupName"].lower(), _replicas(group), group.get("numOfHosts", 1)
    if hosts <= 1:
        return Role(name, group["template"], replicas, path, _REPLICA_INDEX_LABEL)
    return Role(
        name, group["template"], replicas * hosts, path, _HOST_INDEX_LABEL, _REPLICA_INDEX_LABEL, replicas
    )


def _replicas(group: Body) -> int:
    """As many as KubeRay makes. Its CRD fills an absent `replicas` with 0, and the bounds then apply."""
    if group.get("suspend"):
        return 0
    wanted: int = group.get("replicas", 0)
    least: int = group.get("minReplicas", 0)
    most: int = group.get("maxReplicas", wanted)
    return least if wanted < least else min(wanted, most)


def _cluster_patch(cluster: Body, roles: Sequence[Role]) -> Body:
    wanted = cluster | {"headGroupSpec": with_template(cluster["headGroupSpec"], roles[0].template)}
    if groups := cluster.get("workerGroupSpecs"):
        wanted["workerGroupSpecs"] = [
            with_template(group, role.template) for group, role in zip(groups, roles[1:], strict=False)
        ]
    return difference(cluster, wanted)


def _submitter_template(spec: Body) -> Body | None:
    if (spec.get("submissionMode") or "K8sJobMode") != "K8sJobMode":
        return None
    default = {"spec": {"restartPolicy": "Never", "containers": [_submitter(spec["rayClusterSpec"])]}}
    return spec.get("submitterPodTemplate") or default


def _submitter(cluster: Body) -> Body:
    image = next((each.get("image") for each in _containers(cluster["headGroupSpec"]["template"])), None)
    return merged(_SIDECAR, {"image": image})


def _containers(template: Body) -> list[Body]:
    return template.get("spec", {}).get("containers") or []
