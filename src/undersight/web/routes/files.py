"""Browse the served directory, and upload into it."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel

from undersight.core.materials import MATERIALS
from undersight.core.version import VERSION
from undersight.web import uploads
from undersight.web.routes.dependencies import StateDependency
from undersight.web.workspace import DirectoryListing

router = APIRouter(tags=["Files"])


class ServerInfo(BaseModel):
    version: str
    folder: str
    upload_limit: int
    materials: list[str]


class UploadResponse(BaseModel):
    path: str


@router.get("/about")
async def get_server_info(state: StateDependency) -> ServerInfo:
    """The version, the served directory's name, the largest upload in bytes, and the materials."""
    return ServerInfo(
        version=VERSION,
        folder=state.workspace.root.name,
        upload_limit=state.max_upload_bytes,
        materials=list(MATERIALS),
    )


@router.get("/files")
def list_files(state: StateDependency, path: str = "") -> DirectoryListing:
    """The entries of a directory below the served one."""
    return state.workspace.list_directory(path)


@router.put("/uploads", status_code=201)
async def upload_file(
    request: Request,
    state: StateDependency,
    name: Annotated[str, Query(description="The file's name, optionally after directories.")],
    drop: Annotated[
        str | None,
        Query(
            pattern=r"^[A-Za-z0-9][A-Za-z0-9-]{0,59}$", description="Keeps several files together."
        ),
    ] = None,
) -> UploadResponse:
    """Store the request's body as a file. Nothing is ever replaced."""
    content_length = int(request.headers.get("content-length", 0))
    path = await uploads.receive_upload(
        state.workspace, name, drop, request.stream(), content_length, state.max_upload_bytes
    )
    return UploadResponse(path=state.workspace.to_client_path(path))
