"""Errors in the form that Kubernetes' clients read."""

from http import HTTPStatus

from crds.kinds import Body


class Refusal(Exception):
    def __init__(self, code: HTTPStatus, message: str, **details: object) -> None:
        super().__init__(message)
        self.code, self.details = code, details

    @property
    def status(self) -> Body:
        return {
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "message": str(self),
            "reason": self.code.phrase.replace(" ", ""),
            "details": self.details,
            "code": self.code.value,
        }
