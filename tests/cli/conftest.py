from tests.support.command import command
from tests.support.server import quickstart_server, server

__all__ = ["command", "quickstart_server", "server"]
