"""Listen on an address, and run the workbench there."""

import re
import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable, Collection
from contextlib import suppress
from os import PathLike

import uvicorn

from undersight.core.errors import InputError
from undersight.web.app import MAX_UPLOAD_GB, create_app
from undersight.web.security import is_loopback

DEFAULT_PORT = 8642


def serve(
    folder: str | PathLike[str] = ".",
    *,
    host: str = "127.0.0.1",
    port: int | None = None,
    token: str | None = None,
    names: Collection[str] = (),
    max_upload_gb: float = MAX_UPLOAD_GB,
    browser: bool = True,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve the workbench until Ctrl-C.

    Parameters
    ----------
    folder : the directory to serve. Uploads and results are written into it.
    port : default: 8642, or any free port if that is in use.
    token : the access token. One is generated if ``host`` is not the loopback or ``names`` is set.
    names : further host names under which clients reach this machine.
    browser : whether to open the page.
    on_ready : called with the address to open, including the token.

    Raises
    ------
    InputError : the directory or the token is invalid, or the address is not available.
    """
    if token is not None and not re.fullmatch(r"[\w.~-]{8,}", token, re.ASCII):
        raise InputError("token: expected 8 or more letters, digits or any of - _ . ~")
    if not is_loopback(host) or names:
        token = token or secrets.token_urlsafe(24)
    app = create_app(
        folder, token=token, names=[*names, host] if token else (), max_upload_gb=max_upload_gb
    )
    with _open_listener(host, port) as listener:
        display_host = (
            socket.gethostname()
            if host in ("0.0.0.0", "::")
            else f"[{host}]"
            if ":" in host
            else host
        )
        address = f"http://{display_host}:{listener.getsockname()[1]}/" + (
            f"?token={token}" if token else ""
        )
        on_ready(address)
        if browser:  # on a thread, because a text-mode browser would block
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        # No access log: it would hold the token. No proxy headers: any client could forge them.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=2,
        )
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server(
            (host, DEFAULT_PORT if port is None else port), family=family
        )
    except OSError as error:
        if port is None:
            return _open_listener(host, 0)
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    # Otherwise each small response waits 40 ms for the client to acknowledge its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
