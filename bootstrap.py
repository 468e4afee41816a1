"""Set Undersight up in this directory, then run its demo or its tests.

    python bootstrap.py demo     inspect a simulated panel; further arguments go to the demo
    python bootstrap.py test     run the tests; further arguments go to pytest
    python bootstrap.py install  only install, with all that training and clusters need

It needs only Python 3.11+ with pip. It puts uv in .tools/ and the locked packages in .venv/.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
TOOLS, VENV = ROOT / ".tools", ROOT / ".venv"
UV = "uv>=0.9,<1"

# For each task: the packages that it needs, what it runs, and where (None: the current directory).
TASKS = {
    "demo": (["--no-dev"], ["undersight", "demo"], None),
    "test": (
        ["--all-extras"],
        ["pytest", "-n", "auto", "--maxprocesses", "4", "--dist", "loadfile"],
        ROOT,
    ),
    "install": (["--no-dev", "--all-extras"], ["undersight", "--version"], None),
}


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Undersight needs Python 3.11 or newer, but this is " + sys.version.split()[0])
    if not arguments or arguments[0] not in TASKS:
        print(__doc__)
        return 0 if arguments[:1] in (["-h"], ["--help"]) else 2
    packages, command, directory = TASKS[arguments[0]]
    install_packages(packages)
    scripts = VENV / ("Scripts" if os.name == "nt" else "bin")
    status = subprocess.call([scripts / "python", "-m", *command, *arguments[1:]], cwd=directory)
    if arguments[0] != "test" and status == 0:
        print(f"Next, try: {scripts / 'undersight'} --help")
    return status


def install_packages(packages):
    """Bring .venv up to the lock file. What the other task installed stays."""
    options = ["--frozen", "--inexact", "--compile-bytecode", "--python", sys.executable]
    environment = dict(os.environ, UV_PROJECT_ENVIRONMENT=str(VENV))
    environment.pop("VIRTUAL_ENV", None)
    if subprocess.call([find_uv(), "sync", *options, *packages], cwd=ROOT, env=environment):
        sys.exit("The packages could not be installed; the lines above say why.")


def find_uv():
    """Return a private copy of uv. --target keeps pip out of the system's Python."""
    search_path = os.pathsep.join(str(TOOLS / name) for name in ("bin", "Scripts"))
    if not shutil.which("uv", path=search_path):
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-user", "--upgrade"]
        if subprocess.call([*pip, "--target", TOOLS, UV]):
            sys.exit("pip could not install uv; the lines above say why.")
    return shutil.which("uv", path=search_path)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
