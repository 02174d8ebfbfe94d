"""The kinds of job that Muster can queue, by their names in `integrations.frameworks`."""

from controller.jobs.adapter import JobAdapter
from controller.jobs.batch_job import BatchJobAdapter
from crds.configuration import Configuration

ADAPTERS: dict[str, JobAdapter] = {"batch/job": BatchJobAdapter()}


def enabled_adapters(configuration: Configuration) -> list[JobAdapter]:
    return [adapter for name, adapter in ADAPTERS.items() if name in configuration.integrations.frameworks]
