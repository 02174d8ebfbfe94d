"""Why a database cannot be used. Each message says what to do, and holds no password."""


class UnusableDatabase(Exception):
    """It may be only for now, as while a server is down or a disk is full."""


class RefusedDatabase(UnusableDatabase):
    """It is a newer release's, another program's or damaged. Waiting will not help, and it is not written."""

    def __init__(self, location: object, finding: str, fix: str) -> None:
        super().__init__(f"{location} {finding}, and is left as it is; {fix}")


class DamagedDatabase(RefusedDatabase):
    def __init__(self, location: object, symptom: str) -> None:
        super().__init__(location, f"is damaged ({symptom})", "restore a backup, or name another database")
