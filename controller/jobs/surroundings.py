"""The settings and the cluster's objects that bear on every job."""

from dataclasses import dataclass, field

from controller.jobs.fields import labels_of
from crds import labels
from crds.configuration import Configuration
from crds.kinds import Body, Key


@dataclass(slots=True)
class Surroundings:
    """Objects are kept by name."""

    configuration: Configuration
    namespaces: dict[str, Body] = field(default_factory=dict)
    flavors: dict[str, Body] = field(default_factory=dict)
    workload_priority_classes: dict[str, Body] = field(default_factory=dict)
    pod_priority_classes: dict[str, Body] = field(default_factory=dict)

    def manages(self, job: Body) -> bool:
        if not (labels_of(job).get(labels.QUEUE_NAME) or self.configuration.manage_jobs_without_queue_name):
            return False
        namespace = self.namespaces.get(Key.of(job).namespace)
        selector = self.configuration.managed_jobs_namespace_selector
        return namespace is not None and selector.matches(labels_of(namespace))
