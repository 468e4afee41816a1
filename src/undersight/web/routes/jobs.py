"""Start, watch and cancel jobs."""

from fastapi import APIRouter

from undersight.web.job_queue import QueuedJob
from undersight.web.job_request import JobRequest
from undersight.web.routes.dependencies import StateDependency

router = APIRouter(tags=["Jobs"])


@router.post("/jobs", status_code=202)
def start_job(state: StateDependency, request: JobRequest) -> QueuedJob:
    """Queue a job. The response is 429 while the queue is full."""
    request.check_request(state.workspace)
    return state.queue.submit_job(request)


@router.get("/jobs")
def list_jobs(state: StateDependency) -> list[QueuedJob]:
    """The jobs since the server started, the newest first."""
    return state.queue.list_jobs()


@router.get("/jobs/{job_id}")
async def get_job(state: StateDependency, job_id: str) -> QueuedJob:
    """A job's state, its progress from 0 to 1, and the results that it has made."""
    return state.queue.get_job(job_id)


@router.delete("/jobs/{job_id}")
def cancel_job(state: StateDependency, job_id: str) -> QueuedJob:
    """Cancel a job. The inputs that it has finished keep their results."""
    return state.queue.cancel_job(job_id)
