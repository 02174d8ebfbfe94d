import asyncio

from controller.jobs.work_queue import WorkQueue


async def test_an_item_is_with_one_worker_at_a_time_and_no_addition_is_lost():
    queue = WorkQueue()
    queue.add("a")
    queue.add("a")
    assert await queue.take() == "a"
    queue.add("a")
    queue.add("b")
    assert await queue.take() == "b"
    queue.done("a")
    assert await queue.take() == "a"


async def test_retries_back_off_to_a_limit_and_start_over_after_a_success(monkeypatch):
    queue, delays, loop = WorkQueue(), [], asyncio.get_running_loop()
    monkeypatch.setattr(
        loop, "call_later", lambda delay, *call: delays.append(delay) or loop.call_soon(*call)
    )
    queue.add("a")
    for _ in range(12):
        queue.failed(await queue.take())
    queue.done(await queue.take(), again_in=0)
    queue.failed(await queue.take())
    assert delays[:3] == [0.05, 0.1, 0.2]
    assert delays[-3:] == [30, 0, 0.05]
