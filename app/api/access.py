"""Who may call: programs on this machine that know the key, and never a web page."""

import hmac
import re
from http import HTTPStatus

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler, Middleware

from app.api.errors import ApiError

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"(?P<name>.*?)(?P<port>:\d+)?")


@web.middleware
async def refuse_web_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A page's request carries its Origin, or after DNS rebinding its own name as the Host."""
    host = _HOST.fullmatch(request.headers.get(hdrs.HOST, "").lower())
    if not host or host["name"] not in _LOOPBACK_NAMES:
        message = "The Host is not this machine. Use 127.0.0.1 or localhost."
        raise ApiError(HTTPStatus.FORBIDDEN, message, "foreign_host")
    own = {f"http://{name}{host['port'] or ''}" for name in _LOOPBACK_NAMES}
    if any(origin.lower() not in own for origin in request.headers.getall(hdrs.ORIGIN, ())):
        message = "Web pages may not use this API. Call it from a program, with no Origin header."
        raise ApiError(HTTPStatus.FORBIDDEN, message, "foreign_origin")
    return await handler(request)


def require_key(key: str) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        scheme, _, given = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(_bytes(given), _bytes(key)):
            message = "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY'."
            raise ApiError(HTTPStatus.UNAUTHORIZED, message, "invalid_api_key")
        return await handler(request)

    return check


def _bytes(key: str) -> bytes:
    return key.strip().encode(errors="backslashreplace")
