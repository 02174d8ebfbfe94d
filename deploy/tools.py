"""Helm and Prometheus, installed from conda-forge once."""

import os
import subprocess
from pathlib import Path

from cli.sandbox.binaries import installed

FOLDER = Path(__file__).resolve().parent
CHART = FOLDER / "chart"
HELM_VERSION = "4.2.0"
PROMETHEUS_VERSION = "2.34.0"


class HelmFailed(Exception):
    """The message is what Helm printed."""


def program(name: str) -> Path:
    packages = (f"kubernetes-helm =={HELM_VERSION}", f"prometheus =={PROMETHEUS_VERSION}")
    prefix = f"helm-{HELM_VERSION}-prometheus-{PROMETHEUS_VERSION}"
    return installed(FOLDER.parent / ".cache", prefix, packages) / "bin" / name


def helm(*arguments: str | Path, stdin: str = "") -> str:
    """Its standard output. It sees no cluster but one that `arguments` name."""
    home = str(FOLDER.parent / ".cache" / "helm-home")
    settings = {
        key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBERNETES_"))
    }
    settings |= dict.fromkeys(("HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"), home)
    settings |= {"KUBECONFIG": f"{home}/no-kubeconfig", "KUBECACHEDIR": f"{home}/discovery"}
    done = subprocess.run(
        [program("helm"), *arguments], input=stdin, env=settings, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise HelmFailed(done.stdout + done.stderr)
    return done.stdout
