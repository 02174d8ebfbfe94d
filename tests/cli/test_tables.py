"""Rows for objects that only a cluster holds."""

import pytest

from cli.tables import row
from crds.kinds import WORKLOAD
from crds.merge_patch import merged
from tests.support.builders import workload
from tests.support.frameworks import SAMPLES
from tests.support.job_pair import true


@pytest.mark.parametrize(
    "sample", [each for each in SAMPLES.values() if each.succeeded], ids=lambda s: s.kind.name
)
def test_a_job_that_its_operator_has_ended_is_not_shown_as_running(sample):
    job = sample.job(namespace="default", uid="1")
    states = [row(sample.kind, job | {"status": end})["STATE"] for end in (sample.succeeded, sample.failed)]
    assert states == ["Succeeded", "Failed"]


def test_a_workload_that_muster_cannot_read_is_shown_with_the_reason():
    refusal = true("QuotaReserved") | {"status": "False", "message": "a request is negative"}
    cells = row(WORKLOAD, merged(workload("w", gpu=-8), {"status": {"conditions": [refusal]}}))
    assert (cells["STATE"], cells["WHY"]) == ("Pending", "a request is negative")
