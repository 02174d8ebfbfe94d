"""Plays a conformance scenario against the engine alone, in a fraction of the time of a real API server."""

import importlib.util

from crds.meta import format_time
from tests.support.world import World

NAMESPACE = "s"
STEP_SECONDS = 1.2


def scenario_format(shared):
    """The runner's own module for reading scenarios, so that both read them alike."""
    spec = importlib.util.spec_from_file_location("scenario", shared / "conformance/scenario.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Replay:
    def __init__(self, shorthand, story):
        self._shorthand, self._story = shorthand, story
        self.world = World(config=story.get("config"), namespace=NAMESPACE)
        self._create(story["objects"])
        self.world.settle()

    def first_difference(self, restart=False):
        for number, step in enumerate(self._story["steps"], 1):
            if restart:
                self.world.restart()
            self.act(step)
            states = self.states()
            wrong = [
                f"{name}: expected {wanted}, got {states.get(name)}"
                for name, wanted in step.get("expect", {}).items()
                if states.get(name) != wanted
            ]
            if self.world.evictions.total() > step.get("evictions", float("inf")):
                wrong.append(f"evicted {dict(self.world.evictions)}, more than {step['evictions']}")
            if wrong:
                return f"step {number}: {'; '.join(wrong)}"
        return None

    def states(self):
        names = self.world.states()
        return {
            name: self._shorthand.describe(NAMESPACE, self.world.body("Workload", name)) for name in names
        }

    def act(self, step):
        world = self.world
        if submit := step.get("submit"):
            world.put(self._shorthand.workload(submit))
        if name := step.get("finish"):
            world.finish(name)
        if key := step.get("delete"):
            world.remove(*self._address(key))
        self._create(step.get("create", {}))
        for key, short in step.get("patch", {}).items():
            world.change(*self._address(key), {"spec": self._shorthand.expand_spec(NAMESPACE, short)})
        if reclaim := step.get("reclaim"):
            pods = [{"name": "set0", "count": reclaim["count"]}]
            world.change("Workload", reclaim["name"], {"status": {"reclaimablePods": pods}})
        if check := step.get("check"):
            answer = {"state": check["state"], "lastTransitionTime": format_time(world.now)}
            states = world.status("Workload", check["name"])["admissionChecks"]
            states = [
                each | answer if each["name"].endswith(f"-{check['check']}") else each for each in states
            ]
            world.change("Workload", check["name"], {"status": {"admissionChecks": states}})
        world.advance(STEP_SECONDS + step.get("wait", 0))

    def _create(self, objects):
        for key, short in objects.items():
            for _, body in self._shorthand.manifests(NAMESPACE, key, short):
                if key.startswith("AdmissionCheck/"):
                    body["status"] = {"conditions": [{"type": "Active", "status": "True"}]}
                self.world.put({"kind": "Node"} | body)

    def _address(self, key):
        kind, name = key.split("/")
        return kind, name if kind in self._shorthand.NAMESPACED else f"{NAMESPACE}-{name}"
