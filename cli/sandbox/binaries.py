"""The programs of a Kubernetes control plane: from KUBEBUILDER_ASSETS, else installed from conda-forge."""

import asyncio
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from cli.sandbox.errors import PlaneError, UnsupportedPlatform

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
PACKAGES = (
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    f"etcd =={ETCD_VERSION}",
)
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
_WAY_OUT = f"set KUBEBUILDER_ASSETS to a folder that holds {', '.join(PROGRAMS)}"

Progress = Callable[[str], None]


def unreported(_step: str) -> None:
    """Progress that nobody is told of."""


def cache_folder() -> Path:
    if base := os.environ.get("XDG_CACHE_HOME"):
        return Path(base) / "muster"
    return user_cache_path("muster", appauthor=False)


def control_plane_binaries(cache: Path, progress: Progress = unreported) -> Path:
    """The folder that holds the programs. They are installed into `cache` once."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        if missing := [name for name in PROGRAMS if not shutil.which(name, path=assets)]:
            raise PlaneError(
                f"KUBEBUILDER_ASSETS is {assets}, which lacks {', '.join(missing)}; "
                "add them, or unset it to have them installed"
            )
        return Path(assets).absolute()
    name = f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"
    try:
        return installed(cache, name, PACKAGES, progress) / "bin"
    except UnsupportedPlatform as error:
        raise UnsupportedPlatform(
            f"{error}; {_WAY_OUT}, or use `muster demo` and `muster serve`, which need no cluster"
        ) from error
    except PlaneError as error:
        raise PlaneError(f"{error}\nTry again, or {_WAY_OUT}") from error


def installed(cache: Path, name: str, packages: Sequence[str], progress: Progress = unreported) -> Path:
    """The folder `name` in `cache`, into which these packages of conda-forge are installed once."""
    prefix = cache.absolute() / name
    complete = prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"{name}.lock"):
        if not complete.exists():
            progress(f"Installing {name} into {cache}, once")
            downloads = cache / f"{name}-downloads"
            try:
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(packages, prefix, downloads, progress))
                complete.touch()
            finally:
                shutil.rmtree(downloads, ignore_errors=True)
                if not complete.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
    return prefix


async def _install(packages: Sequence[str], prefix: Path, downloads: Path, progress: Progress) -> None:
    system, machine = platform.system(), platform.machine()
    unsupported = UnsupportedPlatform(f"{prefix.name} cannot be installed for {system} on {machine}")
    if find_spec("rattler") is None:
        raise unsupported
    import rattler
    from rattler.exceptions import SolverError

    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        progress(f"Downloading {sum(each.size or 0 for each in records) / 1e6:.0f} MB from conda-forge")
        await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
    except Exception as error:  # rattler's errors have no narrower base class.
        # The packages are known to exist for Linux on x86-64, so there the fault is another.
        if isinstance(error, SolverError) and (system, machine) != ("Linux", "x86_64"):
            raise unsupported from error
        raise PlaneError(f"could not install {prefix.name} from conda-forge: {error}") from error
