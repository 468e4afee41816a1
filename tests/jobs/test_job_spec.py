"""A job that is only a JobSpec gets the command's runner, the report, batches and review."""

import csv
from pathlib import Path

import pytest
import typer
from fastapi.testclient import TestClient

import undersight
from undersight.cli.execution import run_job
from undersight.jobs.batch_review import summarize_reviewed_batch
from undersight.jobs.registry import get_job, list_job_names
from undersight.web.app import create_app
from undersight.web.job_execution import run_request
from undersight.web.job_request import JobRequest
from undersight.web.workspace import Workspace


def write_inputs(**contents):
    for name, text in contents.items():
        Path(f"{name}.txt").write_text(text)
    return [Path(f"{name}.txt") for name in contents]


def read_table(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def create_client():
    return TestClient(create_app("."), "http://127.0.0.1:8642", client=("127.0.0.1", 5000))


def test_sixth_job_gets_report_batch_summary_and_review():
    paths = write_inputs(hot="0 70\n55 0", cool="0 0\n0 0", bad="text")
    with pytest.raises(typer.Exit) as exit_request:
        run_job("hotspots", paths, Path("out"), threshold="60")
    assert exit_request.value.exit_code == 1
    assert "Hotspots: 1" in Path("out/hot/report.html").read_text("utf-8")
    assert [row["status"] for row in read_table("out/summary.csv")] == ["flagged", "clear", ""]
    assert read_table("out/totals.csv") == [{"threshold": "60.0", "hotspots": "1", "failed": "1"}]

    client, query = create_client(), {"result": "out/hot"}
    query["key"] = client.get("/api/result", params=query).json()["findings"][0]["key"]
    assert client.patch("/api/findings", params=query, json={"label": "x"}).status_code == 400
    view = client.patch("/api/findings", params=query, json={"status": "rejected"}).json()["view"]
    assert (view["verdict"], view["tone"], view["headline"]) == ("cool", "clear", "Hotspots: 0")
    assert undersight.load_reviewed("out/hot").details["count"] == 0
    assert summarize_reviewed_batch(Path("out"), "hotspots") == {
        "totals": [{"threshold": 60, "hotspots": 0, "failed": 1}]
    }


def test_run_job_gives_single_input_its_batch_tables():
    run_job("hotspots", write_inputs(hot="70 70"), Path("out"))
    assert read_table("out/totals.csv")[0]["hotspots"] == "2"


def test_run_request_counts_failed_input_until_it_is_replaced():
    def run_and_summarize(path):
        request = JobRequest(job="hotspots", inputs=[str(path)], options={"material": "cfrp"})
        run_request(request, Workspace(Path()), lambda outcome: None)
        directory = Path("undersight-results/hotspots")
        (row,) = summarize_reviewed_batch(directory, "hotspots", include_unlisted=True)["totals"]
        return row["hotspots"], row["failed"]

    assert [run_and_summarize(path) for path in write_inputs(a="70", b="text")] == [(1, 0), (1, 1)]
    assert run_and_summarize(*write_inputs(b="70 70")) == (3, 0)


def test_result_view_offers_rerun_only_with_workbench_options():
    paths = write_inputs(hot="70")
    run_job("hotspots", paths, Path("default"))
    run_job("hotspots", paths, Path("custom"), threshold=60)
    client = create_client()
    assert client.get("/api/result?result=default").json()["order"]["inputs"] == ["hot.txt"]
    assert client.get("/api/result?result=custom").json()["order"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [({"threshold": "high"}, "--threshold.*'high'"), ({"pixel_size": 1}, "--pixel-size is not")],
)
def test_parse_options_names_invalid_option(options, message):
    with pytest.raises(undersight.InputError, match=message):
        get_job("hotspots").parse_options(options)


def test_registry_names_match_specs():
    assert [get_job(name).name for name in list_job_names()] == list_job_names()
    with pytest.raises(undersight.InputError, match="expected one of defects"):
        get_job("defect")
