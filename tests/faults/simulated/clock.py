"""Virtual time, and on it one event loop for each process, so that each can be paused or killed alone."""

import asyncio
import contextvars
import heapq
from itertools import count

START = 1_800_000_000.0
# Time passes even in a loop that never waits, as it does on a real machine.
STEP_SECONDS = 1e-5


class _Call:
    __slots__ = ("arguments", "callback", "context", "live", "loop")

    def __init__(self, callback, arguments, loop=None, context=None):
        self.callback, self.arguments, self.loop, self.context = callback, arguments, loop, context
        self.live = True

    def cancel(self):
        self.live = False


class Clock:
    def __init__(self):
        self.now = START
        self.steps = 0
        self._calls = []
        self._order = count()

    def call_later(self, seconds, callback, *arguments):
        """For whatever is outside the processes."""
        return self.add(self.now + seconds, _Call(callback, arguments))

    def add(self, when, call):
        heapq.heappush(self._calls, (max(when, self.now), next(self._order), call))
        return call

    def run_for(self, seconds):
        end, calls = self.now + seconds, self._calls
        while calls and calls[0][0] <= end:
            when, _, call = heapq.heappop(calls)
            if not call.live:
                continue
            self.now = max(self.now + STEP_SECONDS, when)
            self.steps += 1
            if call.loop:
                call.loop.step(call)
            else:
                call.callback(*call.arguments)
        self.now = max(self.now, end)


class _Task(asyncio.Task):
    """asyncio keeps tasks in sets, whose order would otherwise depend on addresses in memory."""

    def __init__(self, coroutine, number, **options):
        self.number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self.number


class ProcessLoop(asyncio.AbstractEventLoop):
    def __init__(self, clock, thread_seconds):
        self.signal_handlers = {}
        self.errors = []
        self.paused = False
        self._clock, self._thread_seconds = clock, thread_seconds
        self._tasks = {}
        self._numbers = count()
        self._held_up = []
        self._steps_left, self._interruption = 0, None

    def step(self, call):
        if self.paused:
            self._held_up.append(call)
            return
        asyncio._set_running_loop(self)
        try:
            call.context.run(call.callback, *call.arguments)
        finally:
            asyncio._set_running_loop(None)
        self._steps_left -= 1
        if self._steps_left == 0:
            self._interruption()

    def after_steps(self, steps, interruption):
        self._steps_left, self._interruption = steps, interruption

    def resume(self):
        self.paused, held_up, self._held_up = False, self._held_up, []
        for call in held_up:
            self._clock.add(self._clock.now, call)

    def cancel_tasks(self):
        """False once none is left."""
        self._steps_left = 0
        self.resume()
        for task in list(self._tasks):
            task.cancel()
        return bool(self._tasks)

    def time(self):
        return self._clock.now

    def call_at(self, when, callback, *arguments, context=None):
        context = contextvars.copy_context() if context is None else context
        return self._clock.add(when, _Call(callback, arguments, self, context))

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._clock.now + delay, callback, *arguments, context=context)

    def call_soon(self, callback, *arguments, context=None):
        return self.call_at(self._clock.now, callback, *arguments, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, **options):
        task = _Task(coro, next(self._numbers), loop=self, **options)
        self._tasks[task] = None
        task.add_done_callback(self._tasks.pop)
        return task

    def run_in_executor(self, executor, func, *arguments):
        async def as_if_on_a_thread():
            await asyncio.sleep(self._thread_seconds())
            return func(*arguments)

        return self.create_task(as_if_on_a_thread())

    def add_signal_handler(self, sig, callback, *arguments):
        self.signal_handlers[sig] = lambda: self.call_soon(callback, *arguments)

    def call_exception_handler(self, context):
        self.errors.append(context)

    def get_debug(self):
        return False

    def is_closed(self):
        return False
