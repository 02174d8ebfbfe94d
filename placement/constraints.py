"""What a pod cannot share a node over, as resources, and the constraints that placement ignores."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from urllib.parse import quote, unquote

from crds.errors import InvalidInput
from crds.kinds import Body
from crds.labels import HOSTNAME
from crds.meta import LabelSelector, Model
from crds.pods import PodSpec
from crds.registry import parse_as

# No real resource has a colon. These have no slash and sort after cpu and memory, so they never pass for the
# gang's dearest resource.
_PORT = "port:"
_ONE_PER_NODE = "solo:"
_DEVICES = "devices:"
_JOINT = "overlap:"
DEVICE = 720_720
"""The units in one DRA device. Partitions, and pods that share a claim, take fractions; 1 to 16 divide it."""
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_EVERY_NAMESPACE = "*"
_NODE_BOUND_VOLUMES = (
    *("persistentVolumeClaim", "ephemeral", "csi", "awsElasticBlockStore", "azureDisk", "cinder"),
    *("gcePersistentDisk", "iscsi", "portworxVolume", "rbd", "vsphereVolume"),
)


class _Term(Model):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None

    def selects_own(self, labels: Mapping[str, str]) -> bool:
        return (
            self.label_selector is not None
            and self.label_selector.matches(labels)
            and not any(key in labels for key in self.mismatch_label_keys)
        )

    def scope(self, namespace: str) -> str | None:
        """The namespaces that it looks in, if they are known to include the pod's own."""
        if self.namespace_selector == LabelSelector():
            return _EVERY_NAMESPACE
        if not self.namespaces and self.namespace_selector is None:
            return namespace
        return ",".join(sorted(set(self.namespaces))) if namespace in self.namespaces else None

    def selector_text(self, labels: Mapping[str, str]) -> str:
        """The same for every spelling of one selector."""
        selector = self.label_selector or LabelSelector()
        tests = {f"{key}={value}" for key, value in selector.match_labels.items()}
        tests |= {f"{key}={labels[key]}" for key in self.match_label_keys if key in labels}
        for test in selector.match_expressions:
            values = ",".join(sorted(set(test.values)))
            if test.operator == "In" and "," not in values:
                tests.add(f"{test.key}={values}")
            else:
                tests.add(f"{test.key} {test.operator}" + (f" ({values})" if test.values else ""))
        return ", ".join(sorted(tests))


def exclusive_claims(namespace: str, labels: Mapping[str, str], spec: PodSpec) -> tuple[tuple[str, int], ...]:
    """Requests to add to the pod's own, for resources of which every node has one."""
    names = set(_host_ports(spec))
    for term in _anti_affinity(spec):
        scope = term.scope(namespace) if term else None
        if term and scope is not None and term.topology_key == HOSTNAME and term.selects_own(labels):
            names.add(f"{_ONE_PER_NODE}{_escaped(scope)}:{_escaped(term.selector_text(labels))}")
    return tuple((name, 1) for name in sorted(names))


def is_synthetic(resource: str) -> bool:
    return resource.startswith((_PORT, _ONE_PER_NODE))


def describe_claim(resource: str) -> str:
    """A synthetic resource in words that follow "each pod needs"."""
    detail = unquote(resource.rpartition(":")[2])
    if resource.startswith(_PORT):
        return f"host port {detail}"
    return f"a node without another pod that matches {detail}" if detail else "a node without another pod"


def selected_devices(device_class: str, expressions: tuple[str, ...] = ()) -> str:
    """The resource for a class's devices that pass further selectors. Its slash marks it as a dear one."""
    return f"{_DEVICES}{device_class}/{_digest(expressions) if expressions else ''}"


def joint_devices(selections: Iterable[str]) -> str:
    """The resource for the hardware that several selections of devices compete for."""
    return _JOINT + _digest(sorted(selections))


def device_unit(resource: str) -> int:
    """An extended resource is counted in whole devices, as a device plugin counts it."""
    return DEVICE if resource.startswith(_DEVICES) else 1


def describe_devices(resource: str, units: int) -> str | None:
    """Words that follow "each pod needs", if the resource stands for DRA devices."""
    if resource.startswith(_JOINT):
        return "devices that requests of an overlapping class or selector also take"
    if not resource.startswith(_DEVICES):
        return None
    device_class, _, narrowed = resource.removeprefix(_DEVICES).partition("/")
    return f"{units / DEVICE:.3g} of DeviceClass {device_class}" + (
        " that its selectors match" * bool(narrowed)
    )


def _digest(texts: Iterable[str]) -> str:
    return sha256(repr(list(texts)).encode()).hexdigest()[:12]


def unmodelled(labels: Mapping[str, str], spec: PodSpec) -> list[str]:
    """A noun phrase for each constraint that placement ignores, and that may keep a pod off its node."""
    return list(dict.fromkeys([*_between_pods(labels, spec), *_attachments(spec)]))


def _between_pods(labels: Mapping[str, str], spec: PodSpec) -> Iterator[str]:
    for term in _required_terms(spec.affinity.pod_affinity if spec.affinity else None):
        yield f"required pod affinity by {term.topology_key}" if term else "unreadable pod affinity"
    for term in _anti_affinity(spec):
        if term is None:
            yield "unreadable pod anti-affinity"
        elif term.label_selector is None:
            continue  # It selects no pod.
        elif term.topology_key != HOSTNAME:
            yield f"required pod anti-affinity by {term.topology_key}"
        elif not term.selects_own(labels):
            yield "required pod anti-affinity to pods with other labels"
        elif term.scope("") is None:
            yield "required pod anti-affinity across chosen namespaces"
    for spread in spec.topology_spread_constraints:
        if spread.get("whenUnsatisfiable") != "ScheduleAnyway":
            yield f"a DoNotSchedule topology spread constraint by {spread.get('topologyKey')}"


def _attachments(spec: PodSpec) -> Iterator[str]:
    if spec.node_name:
        yield f"nodeName {spec.node_name}"
    volumes = (spec.model_extra or {}).get("volumes")
    for volume in volumes if isinstance(volumes, list) else ():
        if isinstance(volume, dict) and any(volume.get(source) for source in _NODE_BOUND_VOLUMES):
            yield f"where volume {volume.get('name')} can be mounted"


def _host_ports(spec: PodSpec) -> Iterator[str]:
    # As in kube-scheduler, of the init containers only sidecars hold their ports.
    sidecars = (each for each in spec.init_containers if each.restart_policy == "Always")
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            number = port.host_port or (port.container_port if spec.host_network else 0)
            if number > 0:
                yield _PORT + _escaped(f"{number}/{port.protocol or 'TCP'}")


def _anti_affinity(spec: PodSpec) -> Iterator[_Term | None]:
    return _required_terms(spec.affinity.pod_anti_affinity if spec.affinity else None)


def _required_terms(rules: Body | None) -> Iterator[_Term | None]:
    """None stands for a term that Kubernetes would refuse."""
    terms = (rules or {}).get(_REQUIRED) or []
    for term in terms if isinstance(terms, list) else [None]:
        try:
            yield parse_as(_Term, term) if isinstance(term, dict) else None
        except InvalidInput:
            yield None


def _escaped(text: str) -> str:
    return quote(text, safe=" =,()*")
