import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from crds.definitions import render
from tests.support.server import environment
from tests.support.shared import CHECKOUT


def test_a_wheel_installed_elsewhere_runs_the_demo_and_prints_the_crds(tmp_path):
    def run(*command, folder=tmp_path):
        settings = environment(PYTHONPATH="")
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(
        sys.executable,
        "-m",
        "hatchling",
        "build",
        "--target=wheel",
        f"--directory={tmp_path}",
        folder=CHECKOUT,
    )
    (wheel,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    python, muster = tmp_path / "env/bin/python", tmp_path / "env/bin/muster"
    run(
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--offline",
        "--no-cache",
        "--no-deps",
        "-p",
        python,
        wheel,
    )

    # A folder named in a .pth file lends its libraries, but its own .pth files, such as the editable
    # install's link to the checkout, are not followed.
    packages = Path(run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip())
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert str(CHECKOUT) not in run(python, "-c", "import sys; print(*sys.path, sep='\\n')").splitlines()
    assert Path(run(python, "-c", "import cli; print(cli.__file__)").strip()).is_relative_to(packages)

    static = Path("api/dashboard/static")
    shipped, written = (
        {f.relative_to(top) for f in (top / static).rglob("*")} for top in (packages, CHECKOUT)
    )
    assert shipped == written >= {static / "index.html"}
    assert run(muster, "crds") == render()
    assert "Usage: kubectl-muster" in run(muster.with_name("kubectl-muster"), "--help")
    assert "Admitted speech/transcribe" in run(muster, "demo")
