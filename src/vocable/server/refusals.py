"""Errors as HTTP statuses. Each protocol translates from those."""

import logging
from http import HTTPStatus

from vocable.errors import InputError, VocableError


class RefusalError(VocableError):
    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status


def status_of(error: BaseException) -> HTTPStatus:
    if isinstance(error, RefusalError):
        return error.status
    if isinstance(error, InputError):
        return HTTPStatus.BAD_REQUEST
    return HTTPStatus.INTERNAL_SERVER_ERROR


def explain(error: BaseException) -> str:
    """What a client may be told. An error that is not one of ours goes only to the log."""
    if isinstance(error, VocableError):
        return str(error).encode(errors="backslashreplace").decode()
    logging.getLogger("vocable").error("A request met a bug", exc_info=error)
    return "The server failed; its log has the details."
