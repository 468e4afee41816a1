import json

import numpy as np
import pytest
from PIL import Image

ROWS, COLUMNS = 48, 64


@pytest.fixture
def write_file(tmp_path):
    """Write a file of a data set: text, JSON, an array, or by default a 64×48 image."""

    def write_content(name, content=None):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            content = np.random.default_rng(0).integers(0, 255, (ROWS, COLUMNS), np.uint8)
        if isinstance(content, str):
            path.write_bytes(content.encode())
        elif isinstance(content, dict):
            path.write_text(json.dumps(content), "utf-8")
        elif path.suffix == ".npy":
            np.save(path, content)
        else:
            Image.fromarray(content).save(path)
        return path

    return write_content


@pytest.fixture
def draw_mask():
    """A 64×48 mask with a value inside each box."""

    def draw_boxes(*boxes, values=(255, 255, 255), dtype=np.uint8):
        pixels = np.zeros((ROWS, COLUMNS, *np.shape(values)[1:]), dtype)
        for (x0, y0, x1, y1), value in zip(boxes, values, strict=False):
            pixels[y0:y1, x0:x1] = value
        return pixels

    return draw_boxes


@pytest.fixture
def make_voc_xml():
    def format_annotation(label="void", name="", width=COLUMNS, height=ROWS, extra_xml=""):
        return (
            f"<annotation><filename>{name}</filename><size><width>{width}</width>"
            f"<height>{height}</height></size><object><name>{label}</name>{extra_xml}<bndbox>"
            "<xmin>4</xmin><ymin>6</ymin><xmax>20</xmax><ymax>18</ymax></bndbox></object>"
            "</annotation>"
        )

    return format_annotation
