"""The application: routes, pages, and the security middleware around them."""

import mimetypes
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial
from http import HTTPStatus
from os import PathLike
from pathlib import Path

import anyio
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.requests import ClientDisconnect

from undersight.core.errors import UndersightError, format_error
from undersight.core.recording import check_positive
from undersight.core.version import VERSION
from undersight.web.errors import WebError
from undersight.web.job_queue import JobQueue
from undersight.web.result_cache import ResultCache
from undersight.web.routes import coupons, exports, files, jobs, results
from undersight.web.routes.dependencies import AppState
from undersight.web.security import SecurityMiddleware
from undersight.web.workspace import Workspace

MAX_UPLOAD_GB = 32.0
_STATIC_DIRECTORY = Path(__file__).with_name("static")
_MAX_REQUEST_THREADS = 12  # further requests wait, so memory does not grow with the clients
_MAX_LISTED_PROBLEMS = 5


def create_app(
    directory: str | PathLike[str],
    *,
    token: str | None = None,
    names: Collection[str] = (),
    max_upload_gb: float = MAX_UPLOAD_GB,
) -> FastAPI:
    """Return the workbench for ``directory``. Without a ``token`` it serves only this machine."""
    check_positive("max_upload", max_upload_gb)
    workspace = Workspace(Path(directory))
    state = AppState(
        workspace, JobQueue(workspace.root), ResultCache(workspace), int(max_upload_gb * 1e9)
    )

    @asynccontextmanager
    async def run_queue(app: FastAPI) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _MAX_REQUEST_THREADS
        state.queue.start_worker()
        yield
        state.queue.close()

    # FastAPI's own pages on the API load their scripts from the internet.
    app = FastAPI(
        title="Undersight", version=VERSION, lifespan=run_queue, docs_url=None, redoc_url=None
    )
    app.state.app_state = state
    for module in (files, jobs, results, exports, coupons):
        app.include_router(module.router, prefix="/api")
    for error in (UndersightError, OSError, MemoryError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(error, _handle_error)
    for route, page in (("/", "index.html"), ("/docs", "api.html")):
        app.add_route(route, partial(_serve_page, page), include_in_schema=False)
    mimetypes.add_type("text/javascript", ".js")  # the registry of Windows may override it
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    app.add_middleware(SecurityMiddleware, token=token, names=names)
    return app


async def _serve_page(name: str, request: Request) -> Response:
    return FileResponse(_STATIC_DIRECTORY / name)


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problems = (
            f"{'.'.join(map(str, problem['loc'][1:]))}: {problem['msg']}"
            for problem in error.errors()[:_MAX_LISTED_PROBLEMS]
        )
        return JSONResponse({"detail": "; ".join(problems)}, HTTPStatus.UNPROCESSABLE_ENTITY)
    status = error.status if isinstance(error, WebError) else HTTPStatus.BAD_REQUEST
    message = format_error(error).encode(errors="backslashreplace").decode()
    return JSONResponse({"detail": message}, status)
