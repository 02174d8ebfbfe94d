"""A world with a second engine, which follows the stored objects and can take over."""

from admission.engine import Engine
from admission.events import Observed, Removed
from crds.kinds import Key
from tests.support.world import World


class PairedWorld(World):
    standby = None

    def hand_over(self):
        """As after the leader's kill -9: whatever it had not stored is lost."""
        self._keep_up()
        self.engine, self.unwritten, self.standby = self.standby, [], None

    def decide(self):
        self._keep_up()
        return super().decide()

    def remove(self, kind, name):
        super().remove(kind, name)
        if self.standby:
            self.standby.handle(Removed(*self._address(kind, name)), self.now)

    def _store(self, kind, body):
        super()._store(kind, body)
        if self.standby:
            self.standby.handle(Observed.of(kind, self.objects[kind, Key.of(body)]), self.now)

    def _keep_up(self):
        if self.standby is None:
            self.standby = Engine(self.configuration)
            for (kind, _), body in self.objects.items():
                self.standby.handle(Observed.of(kind, body), self.now)
        self.standby.keep_up(self.now)
