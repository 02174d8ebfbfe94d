"""The webhooks' HTTPS server."""

import asyncio
import logging
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from controller.follower import Followers
from controller.stores.port import Store
from controller.webhooks.keeper import CertificateKeeper
from controller.webhooks.registration import MUTATE_PATH, VALIDATE_PATH
from controller.webhooks.reviewer import Decide, Reviewer
from controller.webhooks.reviews import MalformedReview, Review
from controller.webhooks.tls import DEFAULT_FOLDER, ServingTls, follow_folder
from crds.configuration import Configuration, Webhook

log = logging.getLogger(__name__)

# A review holds two objects, and the API server takes none over 3 MiB.
LARGEST_REQUEST = 7 * 2**20
_SHUTDOWN_SECONDS = 2.0


async def serve_webhooks(store: Store, configuration: Configuration, namespace: str) -> None:
    """Serve until cancelled, if a webhook is configured. Raises OSError if it cannot listen."""
    if (settings := configuration.webhook) is None:
        return
    followers, tls = Followers(store), ServingTls()
    reviewer = Reviewer(store, followers, configuration)
    if configuration.internal_cert_management.enable:
        certificates = CertificateKeeper(store, followers, tls, configuration, namespace).run()
    else:
        certificates = follow_folder(tls, Path(settings.cert_dir or DEFAULT_FOLDER))
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(followers.run())
            tasks.create_task(certificates)
            # An answer from half-filled lists could let a job past its queue; a closed port cannot.
            await followers.synced()
            await tls.ready.wait()
            await _listen(_application(reviewer), settings, tls)
    except ExceptionGroup as failures:
        first = failures.exceptions[0]
        raise first from first.__cause__


async def _listen(application: web.Application, settings: Webhook, tls: ServingTls) -> None:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    address = f"{settings.host or '*'}:{settings.port}"
    try:
        try:
            await web.TCPSite(runner, settings.host or None, settings.port, ssl_context=tls.context).start()
        except OSError as error:
            fix = "change webhook.host or webhook.port"
            raise OSError(f"cannot serve the webhooks on {address}: {error.strerror}; {fix}") from None
        log.info("Serving webhooks on %s", address)
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


def _application(reviewer: Reviewer) -> web.Application:
    application = web.Application(client_max_size=LARGEST_REQUEST)
    application.router.add_post(MUTATE_PATH, _handler(reviewer.default, reviewer))
    application.router.add_post(VALIDATE_PATH, _handler(reviewer.validate, reviewer))
    application.router.add_get("/readyz", _ready)
    return application


def _handler(decide: Decide, reviewer: Reviewer) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        try:
            review = Review.parse(await request.read())
        except MalformedReview as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        verdict = await reviewer.guarded(decide, review)
        return web.Response(body=orjson.dumps(review.answer(verdict)), content_type="application/json")

    return handle


async def _ready(_request: web.Request) -> web.Response:
    return web.Response(text="ok")
