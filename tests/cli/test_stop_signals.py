"""A signal to stop is acted on once, wherever it finds the main thread."""

import subprocess
import sys

import pytest

PROGRAM = """
import signal
from contextlib import nullcontext
from cli.stop_signals import StopSignals

def send():
    signal.raise_signal(signal.SIGTERM)

class SendsWhenDropped:
    def __del__(self):
        send()

stop = StopSignals()
try:
    with {work}:
        {moment}
        print("went on")
    stop.check()
except KeyboardInterrupt:
    send()
    print("cleaned up")
"""


@pytest.mark.parametrize(
    ("work", "moment", "printed"),
    [
        ("nullcontext()", "send()", "went on\ncleaned up\n"),
        ("nullcontext()", "SendsWhenDropped()", "went on\ncleaned up\n"),
        ("stop.interrupting()", "send()", "cleaned up\n"),
        ("stop.interrupting()", "SendsWhenDropped()", "went on\ncleaned up\n"),
        ("stop.interrupting()", "pass", "went on\n"),
    ],
)
def test_the_first_signal_stops_the_work_and_a_second_spares_the_clean_up(work, moment, printed):
    command = [sys.executable, "-c", PROGRAM.format(work=work, moment=moment)]
    assert subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout == printed
