"""The faults that strike while users are at work."""

from crds.kinds import CLUSTER_QUEUE, JOB, NODE, POD, WORKLOAD
from tests.faults.simulated.network import REQUEST_FAULTS

FAULTS = (
    "fail_requests",
    "delay_writes",
    "repeat_events",
    "delay_events",
    "sever_watches",
    "lose_events",
    "silence_watch",
    "cut_off",
    "crash",
    "terminate",
    "hand_over_to_stale_standby",
    "pause",
    "stop_ledger",
)
_BUSY_KINDS = (WORKLOAD, WORKLOAD, POD, JOB, NODE, CLUSTER_QUEUE)


class Storm:
    """Each seed has its own few kinds of fault, since with all at once little would ever be decided."""

    def __init__(self, simulation, random, only):
        self._simulation, self._random, self._clock = simulation, random, simulation.clock
        self.over = False
        self._faults = only or random.sample(FAULTS, random.randint(2, 6))

    def strike(self):
        fault, replica = self._random.choice(self._faults), self._victim()
        self._simulation.note(f"fault: {fault} on replica {replica.name}")
        getattr(self, fault)(replica)

    def end(self):
        self.over, self._simulation.ledger.down = True, False
        for replica in self._simulation.replicas:
            replica.weather.clear()

    def fail_requests(self, replica):
        faults = (*self._random.sample(REQUEST_FAULTS, 2), *[None] * self._random.choice((1, 4)))
        self._for_a_while(replica.weather, "request_faults", faults, ())

    def delay_writes(self, replica):
        """Users act while a write is in doubt, which chance alone would seldom bring about."""
        users = self._simulation.users
        moves = {WORKLOAD: users.submit_workload, JOB: users.interrupt_latest, POD: users.interrupt_latest}

        def meddle(kind):
            if kind in moves:
                self._clock.call_later(self._random.choice((0, 0.1)), moves.pop(kind))

        replica.weather.on_late_write = meddle
        faults = ("landed after a 504", self._random.choice(("403", "409", "500", None)), None)
        self._for_a_while(replica.weather, "request_faults", faults, ())

    def repeat_events(self, replica):
        self._for_a_while(replica.weather, "repeat_rate", 0.5, 0.0)
        self.sever_watches(replica)

    def delay_events(self, replica):
        lag = {kind: self._random.choice((1, 3, 20)) for kind in self._random.sample(_BUSY_KINDS, 2)}
        self._for_a_while(replica.weather, "lag", lag, {})

    def sever_watches(self, replica):
        for watch in list(replica.process.link.watches):
            if watch.kind in _BUSY_KINDS:
                watch.sever()

    def silence_watch(self, replica, kind=None):
        kind = kind or self._random.choice(_BUSY_KINDS)
        for watch in replica.process.link.watches:
            if watch.kind == kind:
                watch.silent = True
                self._count("silent watch")

    def lose_events(self, replica):
        self.silence_watch(replica)
        self._clock.call_later(self._seconds(), self._expire_watches, replica)

    def cut_off(self, replica):
        self._for_a_while(replica.weather, "cut_off", True, False)
        self.sever_watches(replica)

    def crash(self, replica):
        self._in_mid_work(replica, "crash", replica.process.kill)

    def terminate(self, replica):
        self._in_mid_work(replica, "SIGTERM", replica.terminate)

    def hand_over_to_stale_standby(self, _replica):
        for replica in self._simulation.replicas:
            if replica in self._simulation.leaders:
                self._clock.call_later(2, self.terminate, replica)
            else:
                self.silence_watch(replica, WORKLOAD)

    def pause(self, replica):
        seconds = self._random.choice((2, 9, 12, 20, 40))
        self._in_mid_work(replica, "pause", lambda: replica.pause(seconds))

    def stop_ledger(self, _replica):
        self._for_a_while(self._simulation.ledger, "down", True, False)

    def _expire_watches(self, replica):
        self._simulation.server.compact()
        self.sever_watches(replica)

    def _in_mid_work(self, replica, name, interruption):
        def interrupt():
            if not self.over:
                self._count(name)
                self._simulation.note(f"fault: {name} strikes replica {replica.name}")
                interruption()

        replica.process.loop.after_steps(self._random.randint(1, 120), interrupt)

    def _victim(self):
        """Most often the leader."""
        return self._random.choice(self._simulation.replicas + 2 * self._simulation.leaders)

    def _for_a_while(self, subject, attribute, value, usual):
        setattr(subject, attribute, value)
        self._clock.call_later(self._seconds(), setattr, subject, attribute, usual)

    def _seconds(self):
        return self._random.choice((2, 6, 12, 25))

    def _count(self, name):
        self._simulation.met[name] += 1
