"""The kopf thread, on a real API server."""

import asyncio

import pytest

from cli.sandbox.plane import kubeconfig_text
from controller.jobs import kopf_operator
from controller.jobs.watch import JobWatchEnded, watch_jobs
from crds.kinds import JOB
from tests.support.jobs import Team, client_for, job
from tests.support.waiting import eventually_async


def kubeconfig_for(plane, account, folder):
    plane.kubectl("create", "serviceaccount", account)
    cluster = {"server": plane.server, "certificate-authority": str(plane.certificate)}
    file = folder / "kubeconfig"
    file.write_text(kubeconfig_text(cluster, {"token": plane.kubectl("create", "token", account).strip()}))
    return file


async def test_listing_and_watching_jobs_is_all_the_access_it_needs(plane, tmp_path, caplog):
    kubeconfig = kubeconfig_for(plane, "reader", tmp_path)
    plane.kubectl("create", "clusterrole", "reader", "--verb=list,watch", "--resource=jobs.batch")
    plane.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    seen = []
    with client_for(plane) as client:
        team = Team(client, "default")
        team.create(JOB, job())
        watching = asyncio.create_task(
            watch_jobs(kubeconfig, [JOB], lambda _, change: seen.append(change.type))
        )
        await eventually_async(lambda: seen == ["ADDED"])
        team.delete(JOB, "train")
        await eventually_async(lambda: seen == ["ADDED", "DELETED"])
    watching.cancel()
    await asyncio.wait([watching])
    assert watching.cancelled()
    assert [record.message for record in caplog.records if record.name.startswith("kopf")] == []


async def test_a_watch_that_is_refused_ends_in_an_error(plane, tmp_path, monkeypatch):
    impatient = kopf_operator._settings()
    impatient.networking.error_backoffs = ()
    monkeypatch.setattr(kopf_operator, "_settings", lambda: impatient)
    with pytest.raises(JobWatchEnded, match="lets Muster list and watch them"):
        await watch_jobs(kubeconfig_for(plane, "stranger", tmp_path), [JOB], print)
