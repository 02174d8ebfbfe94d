"""Requests that RBAC refused to one of the chart's accounts, which Muster itself would quietly try again."""

import json
import shlex

from cli.sandbox.binaries import PROGRAMS

ACCOUNT_PREFIX = "chart-"
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
}


class Refusals:
    """Read from an audit log that all the API servers of this process's tests append to."""

    def __init__(self, folder):
        self._folder, self._log, self._read = folder, folder / "audit.log", 0
        self._log.touch()

    def audited(self, assets):
        """A folder like `assets`, so that planes which other programs start are audited too."""
        programs, policy = self._folder / "bin", self._folder / "policy.json"
        programs.mkdir()
        policy.write_text(json.dumps(_POLICY))
        for name in set(PROGRAMS) - {"kube-apiserver"}:
            (programs / name).symlink_to(assets / name)
        flags = (
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._log}",
            "--audit-log-maxsize=100000",
        )
        server = programs / "kube-apiserver"
        server.write_text(f'#!/bin/sh\nexec {shlex.join([str(assets / server.name), *flags])} "$@"\n')
        server.chmod(0o755)
        return programs

    def take(self):
        """Those since the last call."""
        with self._log.open("rb") as log:
            log.seek(self._read)
            whole_lines = b"".join(log.read().rpartition(b"\n")[:2])
        self._read += len(whole_lines)
        events = (json.loads(line) for line in whole_lines.splitlines() if b'/decision":"forbid"' in line)
        return sorted(
            {
                f"{event['verb']} {event['requestURI'].partition('?')[0]}"
                for event in events
                if _is_the_charts(event["user"].get("username", "").rpartition(":")[2])
            }
        )


def _is_the_charts(account):
    return account.startswith(ACCOUNT_PREFIX) or account in ("muster", "muster-uninstall", "the-controller")
