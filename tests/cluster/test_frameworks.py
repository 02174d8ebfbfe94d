"""Every framework on a real API server. The CRDs are stand-ins, and the test plays their operators."""

import pytest

from crds import labels
from crds.job_kinds import JOB_SET
from crds.kinds import CLUSTER_QUEUE, JOB, WORKLOAD
from tests.support.frameworks import SAMPLES, adapter_of
from tests.support.jobs import Team, client_for, condition, controller_on, holds, job
from tests.support.waiting import eventually
from tests.support.widgets import definition_of, owned_by

EARLY = [kind for kind in SAMPLES if kind not in (JOB, JOB_SET)]


def install(plane, *kinds):
    file = plane.folder / "stand-ins.yaml"
    file.write_text("\n---\n".join(map(definition_of, kinds)))
    plane.kubectl("apply", "-f", file)
    plane.kubectl("wait", "--for=condition=Established", "-f", file)


@pytest.fixture(scope="module")
def client(plane):
    install(plane, *EARLY)
    with client_for(plane) as client, controller_on(plane) as controller:
        yield client
        assert controller.stop() == 0, controller.output
        assert "Traceback" not in controller.output, controller.output


def team_for(client, name):
    team = Team(client, name).set_up()
    # A RayJob's submitter asks for CPU.
    (group,) = team.get(CLUSTER_QUEUE, name)["spec"]["resourceGroups"]
    group["coveredResources"].append("cpu")
    group["flavors"][0]["resources"].append({"name": "cpu", "nominalQuota": 8})
    team.patch(CLUSTER_QUEUE, name, {"spec": {"resourceGroups": [group]}})
    return team


def run_evict_and_resume(team, kind):
    sample, adapter = SAMPLES[kind], adapter_of(kind)

    def selectors():
        body = team.get(kind, "train")
        pools = {role.template["spec"].get("nodeSelector", {}).get("pool") for role in adapter.roles(body)}
        return adapter.is_suspended(body), pools

    def workload():
        (only,) = team.list(WORKLOAD)
        return only

    eventually(lambda: selectors() == (False, {team.name}))
    team.patch(kind, "train/status", {"status": sample.running})
    eventually(lambda: holds(workload(), "PodsReady"))
    first = workload()["metadata"]

    team.patch(WORKLOAD, first["name"], {"spec": {"active": False}})
    eventually(lambda: selectors() == (True, {None}))
    assert holds(workload(), "QuotaReserved")
    team.patch(kind, "train/status", {"status": sample.stopped})
    eventually(lambda: not holds(workload(), "QuotaReserved"))

    team.patch(WORKLOAD, first["name"], {"spec": {"active": True}})
    eventually(lambda: selectors() == (False, {team.name}))
    if sample.succeeded:
        team.patch(kind, "train/status", {"status": sample.succeeded})
    else:
        team.delete(kind, "train")
    eventually(lambda: "finalizers" not in workload()["metadata"])
    assert workload()["metadata"]["uid"] == first["uid"]
    assert condition(workload(), "Finished")["reason"] == (
        "Succeeded" if sample.succeeded else "OwnerNotFound"
    )


def test_a_framework_installed_late_is_picked_up_and_its_children_are_not_queued(client, plane):
    first = team_for(client, "first")
    first.create(JOB, job())
    eventually(lambda: holds(first.workload("train"), "Admitted"))

    install(plane, JOB_SET)
    team = team_for(client, "late")
    parent = team.create(JOB_SET, SAMPLES[JOB_SET].job())
    child = job("child", suspend=False)
    child["metadata"]["ownerReferences"] = [each | {"controller": True} for each in owned_by(parent)]
    team.create(JOB, child)
    run_evict_and_resume(team, JOB_SET)
    assert not team.get(JOB, "child")["spec"]["suspend"]
    assert team.list(WORKLOAD)[0]["metadata"]["labels"][labels.JOB_UID] == parent["metadata"]["uid"]


@pytest.mark.parametrize("kind", EARLY, ids=lambda kind: kind.name)
def test_a_job_runs_is_evicted_resumes_and_ends(client, kind):
    team = team_for(client, kind.plural)
    team.create(kind, SAMPLES[kind].job())
    run_evict_and_resume(team, kind)
