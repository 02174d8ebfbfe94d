import json
from itertools import count

import pytest

from benchmarks.soak.observer import Observer
from tests.support.account import chart_account
from tests.support.jobs import client_for
from tests.support.postgres import postgres  # noqa: F401
from tests.support.tenant import Tenant

names = (f"t{number}" for number in count())


@pytest.fixture(scope="module")
def observer(plane):
    with Observer(plane, plane.folder / "stored-states.jsonl") as watching:
        yield watching


@pytest.fixture(scope="module")
def token(plane):
    """With only the rights that the chart grants."""
    return json.loads(chart_account(plane.kubeconfig).read_text())["users"][0]["user"]["token"]


@pytest.fixture
def tenant(plane, observer):
    """Whatever the test does, no state that it stored may exceed a quota or a node."""
    earlier = observer.breaches()
    with client_for(plane) as client:
        tenant = Tenant(client, next(names), observer)
        yield tenant
        tenant.leave()
    assert observer.breaches() == earlier
