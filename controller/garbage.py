"""Python's garbage collector, set for a process that keeps very many small objects and makes few cycles."""

import asyncio
import ctypes
import gc
import sys
import time
from asyncio.sslproto import SSLProtocol
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

SHORTEST_INTERVAL = 20.0
# A full collection stops everything, for a time that grows with the cluster.
SHARE_OF_TIME = 1 / 500
# Two TLS records. At asyncio's 256 KB for each connection, a burst of requests would cost many megabytes.
TLS_BUFFER_BYTES = 32 * 1024


def collect_rarely() -> None:
    gc.freeze()
    gc.set_threshold(10_000, 5, 200)


async def with_tidy_memory(work: Coroutine[Any, Any, T]) -> T:
    """For a long-lived process. Broken connections leave cycles, and holes as large as their buffers."""
    SSLProtocol.max_size = TLS_BUFFER_BYTES
    tidying = asyncio.create_task(_keep_tidy())
    try:
        return await work
    finally:
        tidying.cancel()


async def _keep_tidy() -> None:
    # Only glibc has it, and needs it.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    spent = 0.0
    while True:
        await asyncio.sleep(max(SHORTEST_INTERVAL, spent / SHARE_OF_TIME))
        began = time.thread_time()
        gc.collect()
        if trim:
            trim(ctypes.c_size_t(0))
        spent = time.thread_time() - began
