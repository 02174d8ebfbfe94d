"""Failures that end a command with a plain message."""

from enum import IntEnum


class Exit(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    NOT_FOUND = 3
    NO_ACCESS = 4
    FORBIDDEN = 5


class CommandFailed(Exception):
    def __init__(self, message: str, code: Exit = Exit.FAILED) -> None:
        super().__init__(message)
        self.code = code
