"""Both directions of Kubernetes' own Workload API."""

from controller.events import EventRecorder
from controller.follower import Followers
from controller.native.inward import NativeSource
from controller.native.outward import Outward
from controller.pods.sources import Source
from controller.stores.port import Store


class NativeIntegration:
    def __init__(self, store: Store, followers: Followers, events: EventRecorder) -> None:
        self.sources: tuple[Source, ...] = (NativeSource(store, followers, events),)
        self._outward = Outward(store, followers, events)

    async def run(self) -> None:
        await self._outward.run()
