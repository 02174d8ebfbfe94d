"""A signal to stop the sandbox is acted on once, wherever it finds the main thread."""

import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from cli.sandbox.stop_signals import interrupt_on_stop_signal

def stop():
    signal.raise_signal(signal.SIGTERM)

class StopsWhenDropped:
    def __del__(self):
        stop()

interrupt_on_stop_signal()
try:
    {moment}
    while True:
        time.sleep(0.01)
except KeyboardInterrupt:
    stop()
    print("cleaned up")
"""


@pytest.mark.parametrize("moment", ["stop()", "StopsWhenDropped()"])
def test_the_first_signal_interrupts_and_a_second_spares_the_clean_up(moment):
    command = [sys.executable, "-c", PROGRAM.format(moment=moment)]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=30, check=True)
    assert (ended.stdout, ended.stderr) == ("cleaned up\n", "")
