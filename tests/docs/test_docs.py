"""The docs' examples run, their commands and links exist, and the references leave nothing out."""

import re
import shlex
import subprocess
import sys
from importlib import import_module

import pytest
import typer

import undersight
from tests.docs import examples
from tests.docs.examples import PAGES, ROOT, extract_blocks
from undersight.cli import app
from undersight.jobs.registry import get_job

for_all_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def iterate_commands(group=None, words=()):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from iterate_commands(command, (*words, name))
        else:
            yield (*words, name), command


def list_options(command):
    names = (name for param in command.params for name in (*param.opts, *param.secondary_opts))
    return {name for name in names if name.startswith("-")}


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if extract_blocks(page, "sh", "python")],
    ids=lambda page: page.stem,
)
def test_examples_run(page, tmp_path):
    command = [sys.executable, examples.__file__, page]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert process.returncode == 0, process.stdout + process.stderr


@for_all_pages
def test_unexecuted_examples_use_existing_commands(page):
    commands = dict(iterate_commands())
    assert not extract_blocks(page, "", "bash", "shell"), "mark it sh, console, python, py or text"
    for _, code in extract_blocks(page, "py"):
        compile(code, str(page), "exec")
    for _, code in extract_blocks(page, "console"):
        for line in code.replace("\\\n", " ").splitlines():
            words = shlex.split(line.removeprefix("$ "), comments=True)
            if words[:1] == ["undersight"]:
                command = commands.get(tuple(words[1:2])) or commands[tuple(words[1:3])]
                used = {word.split("=")[0] for word in words if re.match("--?[a-z]", word)}
                if "--job" in used:  # `watch` also takes the job's options
                    fields = get_job(words[words.index("--job") + 1]).options_type.model_fields
                    used -= {f"--{name.replace('_', '-')}" for name in fields}
                assert used <= list_options(command) | {"--help"}, line
            elif words[:2] == ["python", "-m"] and words[2].startswith("benchmarks."):
                module = ROOT / words[2].replace(".", "/")
                assert module.with_suffix(".py").is_file() or (module / "__main__.py").is_file(), (
                    line
                )


@for_all_pages
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_docs_cover_every_command_and_option():
    reference = (ROOT / "docs" / "commands.md").read_text("utf-8")
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    missing = []
    for words, command in iterate_commands():
        assert f"undersight {' '.join(words)}" in reference
        names = list_options(command) - {"--output", "--browser"}
        missing += [(words, name) for name in names if name not in manual]
    assert not missing


@pytest.mark.parametrize("package", ["", ".cracks", ".oddy", ".condition", ".handheld"])
def test_python_reference_covers_every_public_name(package):
    module = import_module(f"{undersight.__name__}{package}")
    reference = (ROOT / "docs" / "python.md").read_text("utf-8")
    assert all(hasattr(module, name) for name in module.__all__)
    assert not [name for name in module.__all__ if not re.search(rf"\b{name}\b", reference)]
