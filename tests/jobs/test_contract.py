"""What every adapter must do, shown through the life cycle's own steps."""

import pytest

from controller.jobs.defaulting import job_defaults, job_problems
from controller.jobs.frameworks import ADAPTERS
from crds import labels
from crds.configuration import FRAMEWORKS
from crds.job_kinds import JOBS
from crds.jobs import JOB_MODELS
from crds.merge_patch import merged
from crds.workload import Workload
from tests.support.frameworks import SAMPLES, adapter_of
from tests.support.job_pair import JobPair, true
from tests.support.jobs import GPU, condition, holds

GATE = {"name": labels.TOPOLOGY_GATE}


@pytest.fixture(params=SAMPLES.values(), ids=lambda sample: sample.kind.name)
def sample(request):
    return request.param


@pytest.fixture
def pair(sample):
    return JobPair(sample.job(), adapter=adapter_of(sample.kind)).settle()


def admit(pair, placed=False):
    def assignment(pod_set):
        nodes = {
            "domainCount": 1,
            "valuesPerLevel": [{"universal": "node"}],
            "podCounts": {"universal": pod_set["count"]},
        }
        place = {"topologyAssignment": {"levels": [labels.HOSTNAME], "slices": [nodes]}} if placed else {}
        return {"name": pod_set["name"], "count": pod_set["count"], "flavors": {GPU: "h100"}, **place}

    assignments = list(map(assignment, pair.workload["spec"]["podSets"]))
    admission = {"clusterQueue": "research", "podSetAssignments": assignments}
    conditions = [true("QuotaReserved"), true("Admitted")]
    return pair.edit_workload(status={"admission": admission, "conditions": conditions})


def templates(pair):
    return {role.name: role.template for role in pair.adapter.roles(pair.job)}


def test_every_kind_has_an_adapter_a_model_a_sample_and_a_name_in_the_configuration():
    assert [adapter.kind for adapter in ADAPTERS.values()] == list(JOBS) == list(JOB_MODELS) == list(SAMPLES)
    assert set(ADAPTERS) < set(FRAMEWORKS)


def test_a_new_job_is_suspended_and_gets_a_valid_workload(sample, pair):
    assert pair.suspended
    pod_sets = Workload.model_validate(pair.workload).spec.pod_sets
    assert [(each.name, each.count) for each in pod_sets] == list(sample.counts.items())
    assert pair.workload["metadata"]["ownerReferences"][0]["kind"] == sample.kind.name


def test_it_starts_in_one_write_with_its_flavor_and_marks_on_every_template(pair):
    before = pair.writes
    admit(pair)
    assert not pair.suspended
    assert pair.writes == before + 1
    for name, template in templates(pair).items():
        assert template["spec"]["nodeSelector"] == {"gpu": "h100"}
        assert template["metadata"]["labels"][labels.POD_SET] == name
        assert template["metadata"]["annotations"][labels.WORKLOAD] == pair.workload["metadata"]["name"]
        assert "schedulingGates" not in template["spec"]


def test_placed_pods_are_gated(pair):
    admit(pair, placed=True)
    assert all(each["spec"]["schedulingGates"] == [GATE] for each in templates(pair).values())


def test_readiness_reaches_the_workload(sample, pair):
    assert not holds(admit(pair).workload, "PodsReady")
    assert holds(pair.edit_job(status=sample.running).workload, "PodsReady")


def test_an_evicted_job_is_restored_and_keeps_its_quota_until_its_pods_are_gone(sample, pair):
    original = {name: each["spec"] for name, each in templates(pair).items()}
    admit(pair, placed=True).edit_job(status=sample.running).evict()
    assert pair.suspended
    assert holds(pair.workload, "QuotaReserved")
    assert {name: each["spec"] for name, each in templates(pair).items()} == original
    assert "kueue.x-k8s.io" not in str(pair.job["spec"])

    assert not holds(pair.edit_job(status=sample.stopped).workload, "QuotaReserved")
    assert not admit(pair).suspended
    assert "DeletedWorkload" not in [notice.reason for notice in pair.notices]


@pytest.mark.parametrize(
    ("sample", "reason"),
    [(each, reason) for each in SAMPLES.values() if each.succeeded for reason in ("Succeeded", "Failed")],
    ids=lambda value: value if isinstance(value, str) else value.kind.name,
)
def test_its_end_finishes_the_workload(sample, pair, reason):
    admit(pair).edit_job(status=getattr(sample, reason.lower()))
    assert condition(pair.workload, "Finished")["reason"] == reason
    assert "finalizers" not in pair.workload["metadata"]


def test_defaults_suspend_it_and_nothing_is_wrong_with_it_at_any_stage(sample, pair):
    new = sample.job(namespace="default")
    assert pair.adapter.is_suspended(merged(new, job_defaults(pair.adapter, new, pair.around)))
    assert job_problems(pair.adapter, new, None, pair.around) == []
    waiting = pair.job
    assert job_problems(pair.adapter, admit(pair, placed=True).job, waiting, pair.around) == []


def test_a_spec_of_the_wrong_shape_is_a_problem_and_no_crash(sample, pair):
    for field in sample.spec:
        broken = merged(sample.job(namespace="default"), {"spec": {field: "nonsense"}})
        job_defaults(pair.adapter, broken, pair.around)
        assert [each.field for each in job_problems(pair.adapter, broken, None, pair.around)] == [
            f"spec.{field}"
        ]


def test_a_running_job_cannot_change_its_queue(pair):
    running = admit(pair).job
    moved = merged(running, {"metadata": {"labels": {labels.QUEUE_NAME: "other"}}})
    (problem,) = job_problems(pair.adapter, moved, running, pair.around)
    assert labels.QUEUE_NAME in problem.field


@pytest.mark.parametrize("length", [63, *range(234, 245), 253])
def test_long_names_give_valid_and_distinct_workloads(sample, length):
    def name_for(last):
        name = ("a." * length)[: length - 2] + f"b{last}"
        return (
            JobPair(sample.job(name=name), adapter=adapter_of(sample.kind))
            .settle()
            .workload["metadata"]["name"]
        )

    first, second = name_for("x"), name_for("y")
    assert first != second
    assert len(first) <= 253
    assert all(part[0].isalnum() and part[-1].isalnum() for part in first.split("."))


def test_a_job_evicted_a_hundred_times_does_not_grow(sample, pair):
    def cycle():
        admit(pair, placed=True).edit_job(status=sample.running).evict().edit_job(status=sample.stopped)
        return len(str(pair.job["spec"])), len(str(pair.workload))

    (job_size, workload_size), *_, last = (cycle() for _ in range(100))
    assert last == (job_size, workload_size + 2), "only the count of evictions has more digits"
