"""A namespace with nodes and queues of its own, straight on the API server, and watched by the observer."""

import os

from benchmarks.cluster.owners import BareWorkloads, Jobs, Standing
from benchmarks.soak.history import ledger_breaches, recorded_runs
from benchmarks.soak.limits import holds_quota
from crds.kinds import JOB, NAMESPACE, WORKLOAD
from tests.support import builders
from tests.support.jobs import Team, holds, job
from tests.support.waiting import eventually
from tests.support.world import KINDS


def lasting(real, scaled):
    """Long times are scaled down, unless MUSTER_TEST_REAL_TIMES is set."""
    return real if os.environ.get("MUSTER_TEST_REAL_TIMES") else scaled


class Tenant(Team):
    def __init__(self, client, name, observer):
        super().__init__(client, name)
        self.observer = observer
        self.create(NAMESPACE, {"metadata": {"name": name}})

    def add(self, *bodies):
        for body in bodies:
            self.observer.limits.learn(body)
            self.create(KINDS[body["kind"]], body)

    def add_nodes(self, count):
        """Of 8 GPUs, with their flavor."""
        self.add(*builders.placed_flavor(self.name, pool=self.name))
        self.add(
            *(builders.node(f"{self.name}-{n}", labels={builders.POOL: self.name}) for n in range(count))
        )
        return self

    def add_queue(self, name, gpus, **terms):
        cluster_queue, _ = builders.queue(f"{self.name}-{name}", {self.name: {"gpu": gpus}}, **terms)
        self.add(cluster_queue, builders.local_queue(name, f"{self.name}-{name}"))
        return self

    def submit(self, name, gpus=8, queue="team", pods=1, **more):
        self.add(builders.workload(name, queue, count=pods, gpu=gpus, **more))

    def submit_job(self, name, gpus=8):
        self.create(JOB, job(name, pods=1, gpus=gpus))

    def finish(self, name, kind=WORKLOAD):
        status = (Jobs() if kind == JOB else BareWorkloads()).status_after(
            self.get(kind, name), Standing.RUNNING
        )
        self.patch(kind, f"{name}/status", {"status": status})

    def leave(self):
        """So that nothing of one test is admitted during the next."""
        for kind in (JOB, WORKLOAD):
            self._call("DELETE", kind, "", {"propagationPolicy": "Background"})

    def running(self):
        """Workloads by their names, or their Jobs'."""
        return {_name(each) for each in self.list(WORKLOAD) if holds_quota(each) and holds(each, "Admitted")}

    def until_running(self, *names, timeout=60):
        def check():
            assert self.running() == set(names)
            return True

        eventually(check, timeout)

    def until_refused(self, name):
        eventually(lambda: not holds_quota(body := self.get(WORKLOAD, name)) and body.get("status"), 60)

    def until_started(self, name):
        eventually(lambda: not self.get(JOB, name)["spec"]["suspend"], 60)

    def runs(self):
        """Every run that the observer saw in this namespace."""
        self.observer.breaches()
        return [run for run in self.observer.runs.all if self._owns(run)]

    def outcomes(self):
        return sorted((run.name, run.outcome) for run in self.runs())

    def until_recorded(self, database):
        def check():
            assert not ledger_breaches(seen, [run for run in recorded_runs(database) if self._owns(run)])
            return True

        assert (seen := self.runs())
        eventually(check, 60)

    def _owns(self, run):
        return run.queue.startswith(f"{self.name}-")


def _name(workload):
    metadata = workload["metadata"]
    return metadata.get("ownerReferences", [metadata])[0]["name"]
