"""What the routes share, as FastAPI dependencies."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Query, Request

from undersight.web.job_queue import JobQueue
from undersight.web.result_cache import OpenResult, ResultCache
from undersight.web.workspace import Workspace


@dataclass
class AppState:
    """The server's state."""

    workspace: Workspace
    queue: JobQueue
    results: ResultCache
    max_upload_bytes: int


async def _get_state(request: Request) -> AppState:
    return request.app.state.app_state


StateDependency = Annotated[AppState, Depends(_get_state)]


def _open_result(
    state: StateDependency, result: Annotated[str, Query(description="A result directory.")]
) -> OpenResult:
    return state.results.open_result(result)


ResultDependency = Annotated[OpenResult, Depends(_open_result)]
