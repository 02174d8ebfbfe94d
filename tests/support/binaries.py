"""The programs of a Kubernetes control plane: from KUBEBUILDER_ASSETS, else installed from conda-forge."""

import asyncio
import os
import platform
import shutil
from pathlib import Path

import rattler
from filelock import FileLock
from rattler.exceptions import SolverError

KUBERNETES_VERSION = "1.34.3"
ETCD_VERSION = "3.4.16"
PACKAGES = (
    f"kubernetes-server =={KUBERNETES_VERSION}",
    f"kubernetes-client =={KUBERNETES_VERSION}",
    f"etcd =={ETCD_VERSION}",
)


class UnsupportedPlatform(Exception):
    """conda-forge has no control plane for this platform."""


def control_plane_binaries(cache: Path) -> Path:
    """The folder that holds etcd, kubectl and the kube-* servers. They are installed into `cache` once."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return Path(assets)
    prefix = cache / f"kubernetes-{KUBERNETES_VERSION}-etcd-{ETCD_VERSION}"
    complete = prefix / ".complete"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "control-plane.lock"):
        if not complete.exists():
            downloads = cache / "control-plane-downloads"
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(prefix, downloads))
            shutil.rmtree(downloads)
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path, downloads: Path) -> None:
    try:
        records = await rattler.solve(
            ["conda-forge"],
            PACKAGES,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
    except SolverError as error:
        system, machine = platform.system(), platform.machine()
        # The packages are known to exist here, so the fault is another and must not pass for a skip.
        if (system, machine) == ("Linux", "x86_64"):
            raise
        raise UnsupportedPlatform(
            f"conda-forge has no Kubernetes {KUBERNETES_VERSION} for {system} on {machine}; "
            "set KUBEBUILDER_ASSETS to a folder that holds etcd, kubectl and the kube-* servers"
        ) from error
    await rattler.install(records, prefix, cache_dir=downloads / "packages", show_progress=False)
