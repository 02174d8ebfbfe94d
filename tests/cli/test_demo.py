import re
import signal
import subprocess

import httpx

from tests.support.server import MUSTER, environment, eventually, muster


def test_the_demo_places_lends_and_reclaims(tmp_path):
    done = muster("demo", COLUMNS="80", TMPDIR=str(tmp_path))
    assert (done.returncode, done.stderr) == (0, "")
    _, gang, tpus, own, borrower, lender = re.split(r"\n\d\. ", done.stdout)

    def racks(step):
        return re.findall(r"rack (\w\d): (?:gpu-\1-\d ?){4}", step)

    assert racks(gang) in (["a1", "a2"], ["b1", "b2"])
    assert len(re.findall(r"slice (s\d): (?:tpu-\1-\d ?){4}", tpus)) == 1
    assert len({*racks(gang), *racks(own), *racks(borrower)}) == 4
    assert "Borrows" not in gang + tpus + own
    assert "Borrows 32 GPUs: vision owns 32 and uses 64" in borrower
    assert re.findall(r"Evicting (\S+):", done.stdout) == ["vision/sweep"]
    assert racks(lender) == racks(borrower)
    assert re.search(r"vision +h100 GPUs +32 +32 +0", lender)
    assert re.search(r"vision/sweep +Pending", lender)
    assert max(map(len, done.stdout.splitlines())) <= 80
    assert not list(tmp_path.iterdir())


def test_a_demo_that_stays_keeps_the_fleet_busy_until_it_is_interrupted(tmp_path):
    settings = environment(TMPDIR=str(tmp_path))
    with subprocess.Popen(
        [MUSTER, "demo", "--stay"], env=settings, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            address = next(line for line in demo.stdout if "Dashboard: " in line).split()[-1]
            url, token = address.split("#token=")
            with httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=30
            ) as http:
                assert "dashboard/main.js" in http.get("/").text
                eventually(
                    lambda: len({g["clusterQueue"] for g in http.get("/api/v1/fleet").json()["gangs"]}) == 5
                )
            demo.send_signal(signal.SIGINT)
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert not list(tmp_path.iterdir())


def test_a_demo_that_is_stopped_as_it_starts_leaves_nothing(tmp_path):
    settings = environment(TMPDIR=str(tmp_path))
    with subprocess.Popen([MUSTER, "demo", "--stay"], env=settings, stdout=subprocess.DEVNULL) as demo:
        try:
            eventually(lambda: list(tmp_path.glob("muster-demo-*")))
            demo.terminate()
            assert demo.wait(60) == 0
        finally:
            demo.kill()
    assert not list(tmp_path.iterdir())
