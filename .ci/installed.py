"""Install Undersight as users do, outside the checkout, and run the demos and the docs there.

The wheel gets no extras. A git URL gets them all, and runs the pages that need them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from bootstrap import find_uv  # noqa: E402
from tests.docs import examples  # noqa: E402

DEMOS = ("defects", "cracks", "oddy", "condition", "handheld")
NEEDS_AN_EXTRA = 'pip install "undersight['


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--newest", action="store_true", help="ignore the lock file's versions")
    options = parser.parse_args()
    pages = [page for page in examples.PAGES if examples.extract_blocks(page, "sh", "python")]
    failed = 0
    os.environ["OMP_NUM_THREADS"] = "1"  # two run at a time
    with tempfile.TemporaryDirectory(prefix="undersight é ") as directory:
        scratch = Path(directory)
        for name, requirement in (("wheel", build_wheel), ("git", commit_tree)):
            python = install_package(scratch / name, requirement(scratch), options)
            runs = {f"demo {job}": [python.with_name("undersight"), "demo", job] for job in DEMOS}
            runs |= {page: [python, examples.__file__, page] for page in pages}
            with ThreadPoolExecutor(2) as pool:
                errors = dict(zip(runs, pool.map(run_isolated, runs.values()), strict=True))
            pages = [page for page in pages if NEEDS_AN_EXTRA in errors[page] and name == "wheel"]
            for run, error in errors.items():
                state = "needs an extra" if run in pages else "FAILED" if error else "ok"
                print(f"{name}: {Path(run).name}: {state}", error * (state == "FAILED"), flush=True)
                failed += state == "FAILED"
    return 1 if failed else 0


def run_uv(*arguments: object, cwd: Path = ROOT) -> None:
    subprocess.run([find_uv(), "--quiet", *map(str, arguments)], cwd=cwd, check=True)


def build_wheel(scratch: Path) -> str:
    run_uv("build", "--wheel", "--out-dir", scratch / "dist")
    return str(next((scratch / "dist").glob("*.whl")))


def commit_tree(scratch: Path) -> str:
    """A repository of the tree as it stands, committed or not."""
    repository = scratch / "repository"
    subprocess.run(["git", "init", "--quiet", "--bare", repository], check=True)
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    git += ["-c", "user.name=CI", "-c", "user.email=ci@example.invalid"]
    subprocess.run([*git, "add", "--all"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", "Check"], check=True)
    return f"undersight[train,cluster] @ git+{repository.as_uri()}"


def install_package(environment: Path, requirement: str, options: argparse.Namespace) -> Path:
    run_uv("venv", "--python", options.python, environment, cwd=environment.parent)
    python = environment / ("Scripts" if os.name == "nt" else "bin") / "python"
    arguments = ["pip", "install", "--python", python, requirement]
    if not options.newest:
        export = ["export", "--frozen", "--all-extras", "--no-dev", "--no-emit-project"]
        run_uv(*export, "--no-hashes", "--output-file", environment / "locked.txt")
        arguments += ["--constraints", "locked.txt"]
    run_uv(*arguments, cwd=environment)
    return python


def run_isolated(command: list) -> str:
    """Run in an empty directory. Return the output if it fails."""
    with tempfile.TemporaryDirectory() as directory:
        done = subprocess.run(command, cwd=directory, capture_output=True, encoding="utf-8")
    return f"\n{done.stdout}{done.stderr}" if done.returncode else ""


if __name__ == "__main__":
    sys.exit(main())
