"""The quota routes beside kubectl, on a real API server."""

import json

import yaml

from tests.support.access import ACCOUNTS, account_token, bearer, serving_on
from tests.support.builders import flavor, queue, workload
from tests.support.quota import QuotaCalls
from tests.support.waiting import eventually

NOMINAL = "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota"


def test_quota_is_changed_through_muster_and_through_kubectl(plane, tmp_path):
    def owned():
        tree = calls.tree()
        return [int(tree[name]["resources"][0]["owned"]) for name in "ab"]

    manifests = yaml.safe_dump_all([flavor(), *queue("a", 8), *queue("b", 8), workload("big", "b", gpu=12)])
    plane.kubectl("apply", "--filename=-", stdin=manifests)
    keeper = {"headers": bearer(account_token(plane, "keeper"))}
    rights = ("--verb=get,patch", "--resource=clusterqueues.kueue.x-k8s.io", "--resource-name=a")
    plane.kubectl("create", "clusterrole", "keeper", *rights)
    account = f"--serviceaccount={ACCOUNTS}:keeper"
    plane.kubectl("create", "clusterrolebinding", "keeper", "--clusterrole=keeper", account)
    with serving_on(plane, tmp_path) as server:
        calls = QuotaCalls(server.http)
        edit = [{"op": "replace", "path": NOMINAL, "value": 10}]
        plane.kubectl("patch", "clusterqueue", "a", "--type=json", "--patch", json.dumps(edit))
        eventually(lambda: owned() == [10, 8])

        assert calls.set("a", 11, **keeper).status_code == 200
        assert calls.move("b", "a", 1, **keeper).status_code == 403
        assert calls.grant("a", 1, "b", **keeper).status_code == 403

        effects = calls.move("a", "b", 4, params={"dryRun": True}).json()["effects"]
        assert [each["name"] for each in effects["admitted"]] == ["big"]
        assert owned() == [11, 8]
        calls.move("a", "b", 4).raise_for_status()
        assert owned() == [7, 12]
        server.once("big", "Admitted")

        calls.grant("a", 2, "b", duration="1s").raise_for_status()
        calls.until_settled()
        assert calls.owned("a", "b") == [7, 12]

        calls.grant("a", 2, "b").raise_for_status()
        assert owned() == [9, 10]
        plane.kubectl("apply", "--filename=-", stdin=yaml.safe_dump(queue("a", 7)[0]))
        calls.until_settled()
        assert calls.owned("a", "b") == [7, 12]
