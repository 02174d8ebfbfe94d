"""Routes that list, get, watch and delete the objects of each kind."""

from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

from api import watch
from api.backend import UsesBackend, find, require
from api.kinds import READABLE, WRITABLE, collection_path
from crds.kinds import Body, Key, Kind


class ListMetadata(BaseModel):
    resourceVersion: str = Field(description="Watch from here to miss no change.")


class ObjectList(BaseModel):
    items: list[Body]
    metadata: ListMetadata


async def _named_namespace(namespace: str) -> str:
    return namespace


async def _no_namespace() -> str:
    return ""


NamespaceSource = Callable[..., Coroutine[Any, Any, str]]


def router() -> APIRouter:
    routes = APIRouter()
    for kind in READABLE:
        everywhere = collection_path(kind)
        _add_collection(routes, kind, everywhere, _no_namespace)
        if kind.namespaced:
            in_namespace = collection_path(kind, "{namespace}")
            _add_collection(routes, kind, in_namespace, _named_namespace)
            _add_object(routes, kind, in_namespace + "/{name}", _named_namespace)
        else:
            _add_object(routes, kind, everywhere + "/{name}", _no_namespace)
    return routes


def _add_collection(routes: APIRouter, kind: Kind, path: str, source: NamespaceSource) -> None:
    streamed: dict[int | str, Body] = {200: {"content": {watch.MEDIA_TYPE: {}}}}

    @routes.get(path, name=f"List or watch {kind.plural}", response_model=ObjectList, responses=streamed)
    async def list_objects(
        backend: UsesBackend,
        scope: Annotated[str, Depends(source)],
        watch_from: Annotated[
            str | None,
            Query(
                alias="watchFrom",
                pattern=r"^[0-9]{1,18}$",
                description="Stream the changes after this resourceVersion, one JSON object per line.",
            ),
        ] = None,
    ) -> Response | ObjectList:
        if watch_from is not None:
            return StreamingResponse(
                watch.lines(backend, kind, scope, watch_from), media_type=watch.MEDIA_TYPE
            )
        listing = await backend.store.list(kind, scope or None)
        return ObjectList(items=listing.items, metadata=ListMetadata(resourceVersion=listing.version))


def _add_object(routes: APIRouter, kind: Kind, path: str, source: NamespaceSource) -> None:
    @routes.get(path, name=f"Get {kind.name}")
    async def get_object(backend: UsesBackend, scope: Annotated[str, Depends(source)], name: str) -> Body:
        return await require(backend.store, kind, Key(scope, name))

    if kind not in WRITABLE:
        return
    in_use: dict[int | str, Body] = {202: {"description": "The object, which goes once it is out of use."}}

    @routes.delete(path, name=f"Delete {kind.name}", status_code=HTTPStatus.NO_CONTENT, responses=in_use)
    async def delete_object(
        backend: UsesBackend, scope: Annotated[str, Depends(source)], name: str
    ) -> Response:
        key = Key(scope, name)
        found = await require(backend.store, kind, key)
        await backend.store.delete(kind, key, uid=found["metadata"]["uid"])
        remaining = await find(backend.store, kind, key)
        if remaining is None:
            return Response(status_code=HTTPStatus.NO_CONTENT)
        return JSONResponse(remaining, HTTPStatus.ACCEPTED)
