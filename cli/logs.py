"""The log of the long-running commands, on standard error."""

import json
import logging
from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from cli.terminal import printable

LogFormat = Annotated[Literal["text", "json"], typer.Option(help="With json, each line is one object.")]

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        """On one line, so that a name or message cannot pass for another record."""
        return printable(super().formatMessage(record)).replace("\n", "\\n")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        at = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": at.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # Libraries attach whole objects to their records.
        extra = {k: v for k, v in vars(record).items() if k not in _STANDARD and isinstance(v, str | int)}
        return json.dumps(extra | line)


def formatter_for(log_format: LogFormat) -> logging.Formatter:
    return _Json() if log_format == "json" else _Text("%(asctime)s %(levelname)s %(name)s: %(message)s")


def start_logging(log_format: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter_for(log_format))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("alembic").setLevel(logging.WARNING)
