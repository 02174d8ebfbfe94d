"""Plays the teams and their runner for as long as the demo stays up."""

import math
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from random import Random

from cli.client import Client
from cli.demo.campus import QUEUE, TEAMS, Team
from cli.errors import CommandFailed
from cli.gang import GPU, TPU, Gang
from cli.summaries import State, summarize
from crds.gang_annotations import run_time_of
from crds.kinds import WORKLOAD, Body, Key
from crds.workload import Workload

_TICK_SECONDS = 1.0
_WAVE_SECONDS = 420
_RUN_SECONDS = (60, 90, 120, 180, 240)
_UNSTATED_RUN_SECONDS = 45
_KEPT_WHEN_FINISHED = 30
_PURPOSES = ("pretrain", "finetune", "distill", "ablation", "eval", "sweep", "embed", "rollout")
# The accelerators of a gang, those of each pod, and where all must be.
_SHAPES = {
    GPU: (
        (2, 2, "rack"),
        (4, 4, "rack"),
        (8, 8, "rack"),
        (16, 8, "rack"),
        (32, 8, "rack"),
        (32, 8, "rack"),
        (64, 8, "block"),
    ),
    TPU: ((4, 4, "slice"), (8, 4, "slice"), (16, 4, "slice"), (16, 4, "slice")),
}


class Traffic:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._random = Random(1)
        self._numbers = count(1)
        self._began = time.monotonic()

    def run(self, stop: threading.Event) -> None:
        while True:
            self.tick()
            if stop.wait(_TICK_SECONDS):
                return

    def tick(self) -> None:
        asked: Counter[tuple[str, str]] = Counter()
        finished = []
        for body in self._client.list(WORKLOAD)["items"]:
            state = summarize(body).state
            if state in (State.SUCCEEDED, State.FAILED):
                finished.append(body)
                continue
            self._run(body, state)
            for resource in _SHAPES:
                asked[Key.of(body).namespace, resource] += _asks_for(body, resource)
        finished.sort(key=lambda body: body["metadata"]["creationTimestamp"])
        for body in finished[:-_KEPT_WHEN_FINISHED]:
            with suppress(CommandFailed):
                self._client.delete(WORKLOAD, Key.of(body))
        for team in TEAMS:
            for resource in team.quota:
                while asked[team.name, resource] < self._appetite(team, resource):
                    asked[team.name, resource] += self._submit(team, resource)

    def _appetite(self, team: Team, resource: str) -> float:
        """Each team is busy at another time, so that there is quota to lend and to take back."""
        turns = (time.monotonic() - self._began) / _WAVE_SECONDS + 2 * TEAMS.index(team) / len(TEAMS)
        return team.quota[resource] * (1.1 + 0.9 * math.cos(2 * math.pi * turns))

    def _submit(self, team: Team, resource: str) -> int:
        total, each, level = self._random.choice(_SHAPES[resource])
        gang = Gang(
            gpus=total if resource == GPU else None,
            tpus=total if resource == TPU else None,
            per_node=each,
            within=level,
            priority=self._random.choice(("0", "0", "0", "10")),
            run_time=f"{self._random.choice(_RUN_SECONDS)}s",
        )
        name = f"{self._random.choice(_PURPOSES)}-{next(self._numbers)}"
        # Here and below: the visitor is an administrator too, and may have changed or deleted anything.
        with suppress(CommandFailed):
            self._client.submit(Key(team.name, QUEUE), gang.as_file(name))
        return total

    def _run(self, body: Body, state: State) -> None:
        with suppress(CommandFailed):
            if state is State.EVICTING:
                self._client.report(Key.of(body), "acknowledge")
            elif state is State.ADMITTED and _is_due(Workload.model_validate(body)):
                self._client.report(Key.of(body), "finish")


def _is_due(workload: Workload) -> bool:
    admitted = workload.condition("Admitted")
    assert admitted
    stated = run_time_of(workload.metadata.annotations) or _UNSTATED_RUN_SECONDS
    # Just short of its stated time, since one that overruns spoils the estimates of those behind it.
    return time.time() >= admitted.last_transition_time + stated - 3 * _TICK_SECONDS


def _asks_for(body: Body, resource: str) -> int:
    return sum(
        pod_set.count * int(container.resources.requests[resource].value)
        for pod_set in Workload.model_validate(body).spec.pod_sets
        for container in pod_set.template.spec.containers
        if resource in container.resources.requests
    )
