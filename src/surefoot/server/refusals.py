"""Surefoot's own errors, in the shape that the caller's SDK parses."""

from __future__ import annotations

from aiohttp import web

from surefoot import jsonio
from surefoot.errors import ConflictError, InputError, ModelError, StoreError, SurefootError
from surefoot.protocols import of_client
from surefoot.protocols.compression import TooLargeError, UnknownEncodingError
from surefoot.store import UnknownRunError

# The first that fits: a status, and the reason under which it is counted.
_KINDS: tuple[tuple[type[Exception], int, str], ...] = (
    (TooLargeError, 413, "too_large"),
    (UnknownEncodingError, 415, "malformed"),
    (UnknownRunError, 404, "unknown_run"),
    (ConflictError, 409, "conflict"),
    (InputError, 400, "malformed"),
    (StoreError, 503, "store"),
)


class RefusedError(SurefootError):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason


def classify(error: SurefootError) -> tuple[int, str]:
    if isinstance(error, RefusedError):
        return error.status, error.reason
    if isinstance(error, ModelError):
        return error.status or 502, "no_provider"
    return next(((status, why) for kind, status, why in _KINDS if isinstance(error, kind)), (500, "internal"))


def error_response(request: web.Request, status: int, message: str) -> web.Response:
    return json_response(of_client(request.path, request.headers).error_body(status, message), status)


def json_response(value: object, status: int = 200) -> web.Response:
    headers = {"content-type": "application/json", "x-content-type-options": "nosniff"}
    return web.Response(status=status, body=jsonio.dumps(value), headers=headers)
