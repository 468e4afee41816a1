import csv
import re
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

import undersight
from tests.report.samples import contents, sample_result
from undersight import batch
from undersight.batch.output_directories import make_directory_names


def run_sample_job(path):
    errors = {
        "bad": undersight.FormatError(path, "cut off"),
        "bug": ZeroDivisionError(),
        "stop": KeyboardInterrupt(),
    }
    if path.stem in errors:
        raise errors[path.stem]
    return sample_result(len(path.stem), source=path.as_posix())


def run_batch(directory, *names):
    return batch.run_many(run_sample_job, [Path(name) for name in names], directory)


def read_summary(directory, *columns):
    with (directory / "summary.csv").open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_run_many_continues_after_failed_inputs(tmp_path):
    outcomes = run_batch(tmp_path, "a/x.seq", "bad.seq", "bug.seq", "b/x.seq", "=é #1.seq")
    assert batch.get_exit_code(outcomes) == 1
    assert read_summary(tmp_path, "verdict", "findings", "folder", "error") == [
        ("defects", "1", "x", ""),
        ("failed", "", "", "bad.seq: cut off"),
        ("failed", "", "", "internal error in Undersight: ZeroDivisionError()"),
        ("defects", "1", "x-2", ""),
        ("defects", "5", "'=é #1", ""),
    ]
    assert undersight.load(tmp_path / "x-2").source == "b/x.seq"
    links = set(re.findall('href="([^"#]*)"', (tmp_path / "index.html").read_text("utf-8")))
    assert len(links) == 4
    assert all((tmp_path / unquote(link)).is_file() for link in links)


def test_run_many_writes_nothing_if_all_fail(tmp_path):
    assert batch.get_exit_code(run_batch(tmp_path, "a.seq", "b.seq")) == 0
    before = contents(tmp_path)
    assert batch.get_exit_code(run_batch(tmp_path, "bad.seq", "bug.seq")) == 2
    assert contents(tmp_path) == before


def test_run_many_writes_summary_after_interrupt(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_batch(tmp_path, "a.seq", "stop.seq", "c.seq")
    assert read_summary(tmp_path, "verdict") == [("defects",), ("failed",), ("failed",)]
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["a"]


def test_run_many_warns_about_unlisted_results(tmp_path, caplog):
    run_batch(tmp_path, "a.seq", "earlier.seq")
    run_batch(tmp_path, "a.seq", "b.seq")
    assert read_summary(tmp_path, "folder") == [("a",), ("b",)]
    assert undersight.load(tmp_path / "earlier").source == "earlier.seq"
    assert caplog.messages[0].endswith("leaves out: earlier")


def test_run_many_protects_input_directory(tmp_path):
    (tmp_path / "frames").mkdir()
    outcomes = run_batch(tmp_path, "frames.seq", tmp_path / "frames")
    assert "would change the input" in outcomes[0].error
    assert contents(tmp_path / "frames") == {}


def test_run_single_input_checks_output_first(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(undersight.InputError, match="in the way"):
        batch.run_single_input(pytest.fail, tmp_path)


@given(st.lists(st.sampled_from(["a", "A", "a-2", "a-3", "a-2-2", "..", "index.html", "input"])))
def test_make_directory_names_avoids_collisions(stems):
    names = make_directory_names([Path(f"{stem}.seq") for stem in stems])
    assert len({name.casefold() for name in names} - {"", "..", "index.html"}) == len(stems)
