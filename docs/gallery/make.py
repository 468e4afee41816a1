"""Make the images of docs/methods.md: python docs/gallery/make.py"""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from PIL import Image

import undersight
from undersight.simulate import marquetry, simulate
from undersight.transforms import METHODS

WIDTH = 240


def save_image(name: str, image: np.ndarray) -> None:
    low, high = np.nanpercentile(image, [0.3, 99.7])
    colours = colormaps["inferno"]((image - low) / (high - low), bytes=True)[..., :3]
    thumbnail = Image.fromarray(colours)
    thumbnail.thumbnail((WIDTH, WIDTH))
    thumbnail.save(Path(__file__).with_name(f"{name}.jpg"), quality=85)


def main() -> None:
    specimen = marquetry()
    flash = simulate(specimen)
    lamp = specimen.heating.model_copy(update={"kind": "periodic", "frequency": 0.15})
    periodic = simulate(specimen.model_copy(update={"heating": lamp}))
    save_image("truth", np.sign(flash.labels))
    save_image("frame", flash.recording.frames[25])
    for name in METHODS:
        simulation = periodic if name == "lockin" else flash
        result = undersight.enhance(simulation.recording, name, mask=simulation.labels)
        save_image(name, result.maps[result.best_map])
        print(f"{name}: {result.best_map}", *result.warnings)


if __name__ == "__main__":
    main()
