"""Access control, applied before any route receives the request."""

import ipaddress
import secrets
import socket
from collections.abc import Collection
from http import HTTPStatus
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

UPLOADS_ROUTE = "/api/uploads"
MAX_JSON_BYTES = 4 * 2**20
_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-cache",
}


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach a server at ``host``.

    >>> [is_loopback(host) for host in ("localhost", "::1", "0.0.0.0", "127.0.0.1.example.org")]
    [True, True, False, False]
    """
    address = _parse_address(host)
    return host.lower() == "localhost" or bool(address and address.is_loopback)


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


class SecurityMiddleware:
    """Rejects foreign hosts and origins, and clients that lack the token or are not local."""

    def __init__(self, app: ASGIApp, token: str | None, names: Collection[str]) -> None:
        self.app, self.token = app, token
        host_name = socket.gethostname()
        self.names = {
            name.lower() for name in (*names, *([host_name, f"{host_name}.local"] if token else []))
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif scope["type"] == "http":
            response = self._check_request(Request(scope))
            await (response or self.app)(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host = headers.get("host", "")
        if not self._is_allowed_host(host):
            return _build_error_response(
                HTTPStatus.FORBIDDEN, "unknown host name; allow it with --allow-host"
            )
        is_cross_site = headers.get("sec-fetch-site") in ("cross-site", "same-site") and path != "/"
        if is_cross_site or headers.get("origin", f"http://{host}") not in (
            f"http://{host}",
            f"https://{host}",
        ):
            return _build_error_response(
                HTTPStatus.FORBIDDEN, "requests from other sites are refused"
            )
        if self.token:
            # Cookies ignore ports, so two instances on one machine need two names.
            cookie = f"undersight-{urlsplit(f'//{host}').port or 80}"
            if path == "/" and self._is_token(request.query_params.get("token", "")):
                redirect = RedirectResponse("/", HTTPStatus.SEE_OTHER)
                redirect.set_cookie(cookie, self.token, httponly=True, samesite="lax")
                return redirect
            bearer = headers.get("authorization", "").removeprefix("Bearer ")
            if not self._is_token(bearer) and not self._is_token(request.cookies.get(cookie, "")):
                message = "a token is needed; open the link that `undersight serve` printed"
                return _build_error_response(HTTPStatus.UNAUTHORIZED, message)
        elif request.client and not is_loopback(request.client.host):
            return _build_error_response(
                HTTPStatus.FORBIDDEN, "without a token, only this machine is served"
            )
        if path != UPLOADS_ROUTE and "transfer-encoding" in headers:
            return _build_error_response(
                HTTPStatus.LENGTH_REQUIRED, "give the request's Content-Length"
            )
        if path != UPLOADS_ROUTE and int(headers.get("content-length", 0)) > MAX_JSON_BYTES:
            return _build_error_response(
                HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request is larger than 4 MiB"
            )
        return None

    def _is_allowed_host(self, host: str) -> bool:
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port  # the port raises if it is invalid
        except ValueError:
            return False
        # DNS rebinding always uses a host name, never an IP address.
        return is_loopback(name) or name in self.names or bool(self.token and _parse_address(name))

    def _is_token(self, candidate: str) -> bool:
        return secrets.compare_digest(candidate.encode(), (self.token or "").encode())


def _build_error_response(status: HTTPStatus, message: str) -> Response:
    return JSONResponse({"detail": message}, status)
