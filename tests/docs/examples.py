"""The examples of the docs. ``python examples.py PAGE`` runs one page's in the current directory.

Blocks marked sh and python are run, in order. Those marked console and py need the reader's own
files, or much time, so they are only checked.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def extract_blocks(page, *languages):
    matches = re.findall(r"^```(\w*)[^\n]*\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    return [(language, code) for language, code in matches if language in languages]


def run_examples(page):
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    names = {"__name__": "example"}
    for language, code in extract_blocks(page, "sh", "python"):
        print(code, flush=True)
        if language == "sh":
            subprocess.run(["bash", "-ec", code], check=True)
        else:
            exec(compile(code, str(page), "exec"), names)


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
