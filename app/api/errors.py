"""Every failure leaves the server in the error shape of the API that was called."""

import logging
from http import HTTPStatus
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from app.errors import FailureKind, UserError
from app.i18n import english

log = logging.getLogger(__name__)

MAX_BODY_MB = 8

_FAILURES: dict[FailureKind, tuple[HTTPStatus, str | None]] = {
    "input": (HTTPStatus.BAD_REQUEST, None),
    "too_long": (HTTPStatus.BAD_REQUEST, "context_length_exceeded"),
    "busy": (HTTPStatus.TOO_MANY_REQUESTS, "rate_limit_exceeded"),
    "internal": (HTTPStatus.INTERNAL_SERVER_ERROR, None),
}
# The names for each status. Any other is an "invalid_request_error".
_OPENAI_TYPES = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "api_error",
}


class ApiError(Exception):
    def __init__(
        self, status: int, message: str, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(english(message))  # the window's process may speak another language
        self.status = status
        self.code = code
        self.param = param

    @classmethod
    def of_kind(cls, kind: FailureKind, message: str) -> "ApiError":
        status, code = _FAILURES[kind]
        return cls(status, message, code)

    def for_openai(self) -> dict[str, Any]:
        kind = _OPENAI_TYPES.get(self.status, "invalid_request_error")
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def for_anthropic(self) -> dict[str, Any]:
        kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": str(self)}}


def refusal(message: str, param: str | None = None, code: str | None = None) -> ApiError:
    return ApiError(HTTPStatus.BAD_REQUEST, message, code, param)


def internal_error(cause: Exception) -> ApiError:
    log.error("An API request failed", exc_info=cause)
    return ApiError.of_kind("internal", "The request failed. The log has the details.")


def is_anthropic(request: web.Request) -> bool:
    if request.path.startswith("/v1/models"):  # the one route that both APIs have
        return "anthropic-version" in request.headers
    return "/v1/messages" in request.path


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
        routes = "/v1/chat/completions, /v1/completions, /v1/responses or /v1/messages"
        failure = ApiError(error.status, f"{error.reason}. POST to {routes}, or GET /v1/models.")
    except web.RequestPayloadError:
        failure = refusal("The body cannot be decoded. Send plain JSON.")
    except Exception as error:  # noqa: BLE001 - it is logged
        failure = internal_error(error)
    body = failure.for_anthropic() if is_anthropic(request) else failure.for_openai()
    return web.json_response(body, status=failure.status)
