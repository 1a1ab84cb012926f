"""Every failure leaves the server in OpenAI's error shape."""

import logging
from http import HTTPStatus
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from app.errors import FailureKind, UserError

log = logging.getLogger(__name__)

MAX_BODY_MB = 8

_FAILURES: dict[FailureKind, tuple[HTTPStatus, str | None]] = {
    "input": (HTTPStatus.BAD_REQUEST, None),
    "too_long": (HTTPStatus.BAD_REQUEST, "context_length_exceeded"),
    "busy": (HTTPStatus.TOO_MANY_REQUESTS, "rate_limit_exceeded"),
    "internal": (HTTPStatus.INTERNAL_SERVER_ERROR, None),
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param

    @classmethod
    def of_kind(cls, kind: FailureKind, message: str) -> "ApiError":
        status, code = _FAILURES[kind]
        return cls(status, message, code)

    def body(self) -> dict[str, Any]:
        if self.status == HTTPStatus.TOO_MANY_REQUESTS:
            kind = "rate_limit_error"
        elif self.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            kind = "server_error"
        else:
            kind = "invalid_request_error"
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }


@web.middleware
async def shape_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ApiError as error:
        failure = error
    except UserError as error:
        failure = ApiError.of_kind(error.kind, str(error))
    except web.HTTPRequestEntityTooLarge as error:
        failure = ApiError(error.status, f"The body is over {MAX_BODY_MB} MB. Send less.")
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        routes = "POST /v1/chat/completions or GET /v1/models"
        failure = ApiError(error.status, f"{error.reason}. Use {routes}.")
    except web.RequestPayloadError:
        failure = ApiError.of_kind("input", "The body cannot be decoded. Send plain JSON.")
    except Exception:
        log.exception("An API request failed")
        failure = ApiError.of_kind("internal", "The request failed. The log has the details.")
    return web.json_response(failure.body(), status=failure.status)
