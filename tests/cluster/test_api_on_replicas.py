"""Changes that are made through a standby, or through two replicas at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.access import serving_on
from tests.support.builders import flavor, queue
from tests.support.quota import QuotaCalls
from tests.support.server import eventually, gang


@pytest.fixture(scope="module")
def replicas(plane, tmp_path_factory):
    manifests = [flavor(), *queue("a", 8), *queue("b", 8), *queue("main", 0)]
    plane.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(manifests))
    with serving_on(plane, tmp_path_factory.mktemp("leader")) as leader:
        eventually(lambda: "Admitting on" in leader.process.output, 60)
        with serving_on(plane, tmp_path_factory.mktemp("standby")) as standby:
            yield leader, standby


def test_the_leader_does_not_undo_a_transfer_that_a_standby_is_making(replicas):
    calls = QuotaCalls(replicas[1].http)
    for _ in range(4):
        calls.move("a", "b", 1).raise_for_status()
        grant = calls.grant("a", 2, "b").raise_for_status().json()["grant"]
        replicas[1].http.delete(f"/api/v1/quota/grants/{grant['id']}").raise_for_status()
    assert calls.owned("a", "b") == [4, 12]


def test_a_submission_that_reaches_both_at_once_is_answered_alike(replicas):
    def submit(replica, name):
        path, key = "/api/v1/namespaces/default/localqueues/main/submit", {"Idempotency-Key": name}
        answer = replica.http.post(path, json=gang(name), headers=key).raise_for_status().json()
        return answer["workload"]["metadata"]["uid"]

    with ThreadPoolExecutor() as threads:
        for name in (f"w{number}" for number in range(8)):
            assert len(set(threads.map(submit, replicas, [name, name]))) == 1
