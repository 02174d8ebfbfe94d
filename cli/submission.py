"""Where a submission goes, and waiting for its admission."""

from api.kinds import DEFAULT_NAMESPACE
from cli.client import Client, File
from cli.errors import CommandFailed, Exit
from cli.summaries import State, summarize
from cli.terminal import say
from crds.errors import InvalidInput
from crds.kinds import WORKLOAD, Body, Key
from crds.manifests import read_manifests


def queue_for(file: File, namespace: str | None, queue: str | None) -> Key:
    """The LocalQueue that the flags name, or else the manifest."""
    source, content = file
    try:
        bodies = [manifest.body for manifest in read_manifests(content, source)]
    except InvalidInput as invalid:
        raise CommandFailed(str(invalid), Exit.BAD_INPUT) from None

    def written(part: str, field: str) -> str | None:
        fields = bodies[0].get(part) if bodies else None
        return str(fields[field]) if isinstance(fields, dict) and fields.get(field) else None

    name = queue or written("spec", "queueName")
    if name is None:
        raise CommandFailed(
            "Name a LocalQueue with --queue. `muster get queues -A` lists them.", Exit.BAD_INPUT
        )
    return Key(namespace or written("metadata", "namespace") or DEFAULT_NAMESPACE, name)


def wait_for_admission(client: Client, submitted: Body) -> None:
    """Prints each new reason for waiting, and then where the Workload may run."""
    key, reason = Key.of(submitted), ""
    for event in client.watch(WORKLOAD, key.namespace, submitted["metadata"]["resourceVersion"]):
        if Key.of(event["object"]) != key:
            continue
        if event["type"] == "DELETED":
            raise CommandFailed(f"Workload {key} was deleted before it was admitted.")
        summary = summarize(event["object"])
        if summary.state is State.ADMITTED:
            nodes = f": {', '.join(summary.nodes)}" if summary.nodes else ""
            say(f"Workload {key} admitted on {', '.join(summary.flavors)}{nodes}")
            return
        if summary.state in (State.SUCCEEDED, State.FAILED, State.INACTIVE):
            raise CommandFailed(f"Workload {key} will not be admitted: it is {summary.state}.")
        if summary.why and summary.why != reason:
            reason = summary.why
            say(f"Waiting: {reason}")
