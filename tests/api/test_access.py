import re

import httpx
import pytest

from api.guards import MAX_BODY_BYTES
from tests.support.server import TOKEN, eventually, gang

OPEN = {"/healthz", "/readyz", "/metrics"}


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        yield http


@pytest.mark.parametrize(
    "authorization",
    [
        pytest.param(None, id="no token"),
        pytest.param("Bearer", id="an empty token"),
        pytest.param(f"Bearer {TOKEN[:-1]}", id="most of the token"),
        pytest.param(f"Basic {TOKEN}", id="another scheme"),
        pytest.param("Bearer tökén".encode(), id="a token that is not ASCII"),
    ],
)
def test_every_route_but_the_probes_refuses(stranger, authorization):
    paths = stranger.get("/openapi.json").json()["paths"]
    closed = [(method, path) for path in paths.keys() - OPEN for method in paths[path]]
    assert len(closed) > 40
    headers = {"Authorization": authorization} if authorization else {}
    for method, path in [*closed, ("get", "/api/v1/no-such-route")]:
        assert path.startswith("/api/v1/")
        response = stranger.request(method, re.sub(r"{\w+}", "main", path), headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
        assert response.headers["content-type"] == "application/problem+json"


@pytest.mark.parametrize("path", sorted(OPEN))
def test_probes_need_no_token(stranger, path):
    assert stranger.get(path).status_code == 200


def test_every_schema_that_the_openapi_document_names_is_in_it(stranger):
    response = stranger.get("/openapi.json")
    named = set(re.findall(r"#/components/schemas/(\w+)", response.text))
    assert {"ProblemDocument", "ApplyResult"} <= named <= response.json()["components"]["schemas"].keys()


def test_metrics_count_each_queues_workloads(server, stranger):
    for name in ("a", "b", "c"):
        server.submit(gang(name, pods=4))
    expected = {
        'kueue_pending_workloads{cluster_queue="research"} 2.0',
        'kueue_admitted_active_workloads{cluster_queue="research"} 1.0',
    }
    assert eventually(lambda: expected <= set(stranger.get("/metrics").text.splitlines()))


@pytest.mark.parametrize("path", ["apply", "namespaces/default/workloads/any/finish"])
def test_a_body_over_the_limit_is_refused_even_if_it_declares_no_length(server, path):
    chunks = (b" " * (MAX_BODY_BYTES // 4) for _ in range(5))
    response = server.http.post(f"/api/v1/{path}", content=chunks)
    assert (response.status_code, response.json()["status"]) == (413, 413)


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        pytest.param("GET", "gadgets", 404, id="an unknown kind"),
        pytest.param("GET", "clusterqueues/nowhere", 404, id="an unknown name"),
        pytest.param("DELETE", "clusterqueues/nowhere", 404, id="deleting an unknown name"),
        pytest.param("PUT", "clusterqueues/research", 405, id="an unknown method"),
        pytest.param("GET", "workloads?watchFrom=yesterday", 422, id="a version that is no number"),
    ],
)
def test_mistakes_get_a_problem_document(server, method, path, status):
    response = server.http.request(method, f"/api/v1/{path}")
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
