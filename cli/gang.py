"""A Workload of equal pods, from the flags of `muster submit`."""

import json
import re
from dataclasses import dataclass

from cli.errors import CommandFailed, Exit
from crds.kinds import KUEUE_GROUP, WORKLOAD, WORKLOAD_PRIORITY_CLASS, Body

GPU = "nvidia.com/gpu"
TPU = "google.com/tpu"


@dataclass(frozen=True)
class Gang:
    gpus: int | None = None
    tpus: int | None = None
    per_node: int | None = None
    cpu: str | None = None
    memory: str | None = None
    within: str | None = None
    prefer: str | None = None
    priority: str | None = None
    run_time: str | None = None
    evictable: bool = False

    def as_file(self, name: str) -> tuple[str, bytes]:
        if mistake := self._mistake():
            raise CommandFailed(mistake, Exit.BAD_INPUT)
        workload = {
            "apiVersion": WORKLOAD.api_version,
            "kind": WORKLOAD.name,
            "metadata": {"name": name, "annotations": self._annotations()},
            "spec": {"podSets": [self._pod_set()], **self._priority()},
        }
        return "the command line", json.dumps(workload).encode()

    def _mistake(self) -> str | None:
        total = self.gpus or self.tpus
        if self.gpus and self.tpus:
            return "Give --gpus or --tpus, not both. For a mixed Workload, use -f FILE."
        if self.within and self.prefer:
            return "Give --within or --prefer, not both."
        if not (total or self.cpu or self.memory):
            return "The Workload asks for nothing. Give --gpus, --tpus, --cpu or --memory."
        if self.per_node and not total:
            return "--per-node divides --gpus or --tpus among pods. Give one of those too."
        if self.per_node and total and total % self.per_node:
            return f"{total} does not divide into pods of {self.per_node}. Change the total or --per-node."
        return None

    def _annotations(self) -> dict[str, str]:
        # Imported late, so that help need not load the models.
        from crds.errors import InvalidInput
        from crds.gang_annotations import BACKFILL, RUN_TIME, run_time_of

        annotations = {} if self.run_time is None else {RUN_TIME: self.run_time}
        try:
            run_time_of(annotations)
        except InvalidInput as invalid:
            problem = invalid.problems[0]
            raise CommandFailed(f"--run-time: {problem.problem}; {problem.fix}.", Exit.BAD_INPUT) from None
        return annotations | ({BACKFILL: "evictable"} if self.evictable else {})

    def _pod_set(self) -> Body:
        requests = {name: value for name, value in (("cpu", self.cpu), ("memory", self.memory)) if value}
        spec: Body = {"containers": [{"name": "main", "resources": {"requests": requests}}]}
        pod_set: Body = {"name": "main", "count": 1, "template": {"spec": spec}}
        if total := self.gpus or self.tpus:
            accelerator, each = GPU if self.gpus else TPU, self.per_node or total
            requests[accelerator] = str(each)
            pod_set["count"] = total // each
            # Accelerator nodes are commonly tainted with their resource's name, to keep other pods off.
            spec["tolerations"] = [{"key": accelerator, "operator": "Exists", "effect": "NoSchedule"}]
        if level := self.within or self.prefer:
            pod_set["topologyRequest"] = {"required" if self.within else "preferred": level}
        return pod_set

    def _priority(self) -> Body:
        if self.priority is None:
            return {}
        if re.fullmatch(r"[-+]?[0-9]{1,20}", self.priority):
            return {"priority": int(self.priority)}
        reference = {"group": KUEUE_GROUP, "kind": WORKLOAD_PRIORITY_CLASS.name, "name": self.priority}
        return {"priorityClassRef": reference}
