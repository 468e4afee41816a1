"""Errors that have their own HTTP status. Any other ``UndersightError`` is a 400."""

from http import HTTPStatus

from undersight.core.errors import InputError


class WebError(InputError):
    """An invalid request, with the status of the response."""

    def __init__(self, status: HTTPStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
