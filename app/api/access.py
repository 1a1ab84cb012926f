"""Who may call: programs on this machine that know the key, and only the web pages named."""

import hmac
import re
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from app.api.errors import ApiError, is_anthropic

_LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
_HOST = re.compile(r"(?P<name>.*?)(?P<port>:\d+)?")


@dataclass(frozen=True)
class Access:
    key: str = ""
    origins: tuple[str, ...] = ()  # as `app.settings.parse_origin` gives them

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._refuse_other_pages(request)
        if request.method == hdrs.METH_OPTIONS and self._is_allowed_page(request):
            return _preflight(request)  # a browser sends it without the key
        if self.key.strip():
            self._require_key(request)
        return await handler(request)

    async def let_page_read(self, request: web.Request, response: web.StreamResponse) -> None:
        """Runs before any response's headers go out, a stream's and an error's too."""
        if self._is_allowed_page(request):
            response.headers[hdrs.ACCESS_CONTROL_ALLOW_ORIGIN] = request.headers[hdrs.ORIGIN]
            response.headers[hdrs.VARY] = hdrs.ORIGIN

    def _is_allowed_page(self, request: web.Request) -> bool:
        return request.headers.get(hdrs.ORIGIN, "").lower() in self.origins

    def _refuse_other_pages(self, request: web.Request) -> None:
        """A browser sends the page's Origin. After DNS rebinding, the Host gives the page away."""
        host = _HOST.fullmatch(request.headers.get(hdrs.HOST, "").lower())
        if not host or host["name"] not in _LOOPBACK_NAMES:
            message = "The Host is not this machine. Use 127.0.0.1 or localhost."
            raise ApiError(HTTPStatus.FORBIDDEN, message, "foreign_host")
        allowed = {*self.origins, *(f"http://{n}{host['port'] or ''}" for n in _LOOPBACK_NAMES)}
        if any(origin.lower() not in allowed for origin in request.headers.getall(hdrs.ORIGIN, ())):
            message = (
                "This web page may not use the API. "
                "Allow its origin in the settings, or with serve --allow-origin."
            )
            raise ApiError(HTTPStatus.FORBIDDEN, message, "foreign_origin")

    def _require_key(self, request: web.Request) -> None:
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        given = token if scheme.lower() == "bearer" else "", request.headers.get("x-api-key", "")
        if not any(hmac.compare_digest(_bytes(each), _bytes(self.key)) for each in given):
            header = "x-api-key: KEY" if is_anthropic(request) else "Authorization: Bearer KEY"
            message = f"The API key is missing or wrong. Send it as '{header}'."
            raise ApiError(HTTPStatus.UNAUTHORIZED, message, "invalid_api_key")


def _preflight(request: web.Request) -> web.Response:
    asked = request.headers.get(hdrs.ACCESS_CONTROL_REQUEST_HEADERS, "")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": asked,
        "Access-Control-Allow-Private-Network": "true",  # Chrome asks before a page calls loopback
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=HTTPStatus.NO_CONTENT, headers=headers)


def _bytes(key: str) -> bytes:
    return key.strip().encode(errors="backslashreplace")
