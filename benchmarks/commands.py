"""Every command that does not train a network, as a whole process on a small simulated input.

The floor is a process that only imports NumPy, OpenCV and ONNX Runtime. Large inputs are in each
job's own benchmark.
"""

import os
import shlex
import tempfile
from pathlib import Path

from benchmarks.measure import print_table, run_python
from undersight.condition.demo import write_board
from undersight.handheld.demo import write_inputs as write_run
from undersight.oddy.demo import write_inputs as write_museum

DETECTOR = Path(__file__).parents[1] / "tests" / "stored" / "detector.onnx"
COMMANDS = f"""
--help
oddy grade --help
demo defects -o defects
demo cracks -o cracks
demo oddy -o oddy
demo condition -o condition
demo handheld -o handheld
simulate marquetry -o panel
info panel/recording.h5
convert panel/recording.h5 panel.npy --overwrite
inspect panel/recording.h5 -o inspected
enhance panel/recording.h5 -o enhanced
labels inspected -o labelled
detect panel/mask.png --model '{DETECTOR}' -o detected
cracks find cracks/wall.png -o wall
oddy teach museum/rated -o museum.library
oddy grade museum/new/1316_Si.jpg --library museum.library -o graded
oddy consensus panel.csv -o merged
condition fit board -o board.model
condition predict board/normal/0.h5 --model board.model -o state
condition trend board/normal --model board.model -o trend
handheld calibrate run/pairs/colour run/pairs/thermal --board 6x4 --spacing 20 -o rig.yaml
handheld track run/colour run/thermal.h5 --rig rig.yaml --device run/board.jpg \
--labels run/board.json --size 160x120 -o tracked
"""


def measure_commands():
    floor = min(run_python("-c", "import numpy, cv2, onnxruntime").seconds for _ in range(5))
    yield "the floor", f"{floor:.2f}", "1.0", ""
    for line in COMMANDS.strip().splitlines():
        words = shlex.split(line)
        usages = [
            run_python("-m", "undersight", *words) for _ in range(5 if "--help" in line else 1)
        ]
        best = min(usages, key=lambda usage: usage.seconds)
        grouped = words[0] in ("demo", "cracks", "oddy", "condition", "handheld")
        name = line if "--help" in line else " ".join(words[: 2 if grouped else 1])
        seconds = best.seconds
        yield (
            f"`{name}`",
            f"{seconds:.2f}",
            f"{seconds / floor:.1f}",
            f"{best.private_megabytes:.0f}",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        os.chdir(temporary_directory)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        write_board("board", count=8, states=("normal", "overload 1", "fuse 1"))
        write_museum("museum")
        write_run("run")
        Path("panel.csv").write_text("expert,photo,Cu,Ag,Pb\nA,1.jpg,P,P,T\nB,1.jpg,P,T,T\n")
        print_table(("Command", "Seconds", "÷ the floor", "Own memory, MB"), measure_commands())
        os.chdir(Path.home())
