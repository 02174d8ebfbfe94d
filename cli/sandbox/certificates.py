"""A certificate for a server on loopback."""

from datetime import UTC, datetime
from pathlib import Path

from controller.webhooks.certificates import issue


def write_loopback_certificate(certificate_file: Path, key_file: Path) -> None:
    """The file includes the CA, so that it serves both the server and its clients."""
    issued = issue(["127.0.0.1"], datetime.now(UTC))
    certificate_file.write_bytes(issued.certificate + issued.authority)
    key_file.touch(mode=0o600)
    key_file.write_bytes(issued.key)
