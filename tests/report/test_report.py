import base64
import io
import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib import pyplot
from matplotlib.path import Path as Polygon
from PIL import Image

import undersight
from tests.report.samples import sample_result
from undersight.core.outcome import Outcome
from undersight.core.result import Curves
from undersight.report import images, svg
from undersight.report.html_report import write_index
from undersight.report.outlines import trace_label_outlines

matplotlib.use("agg")


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8").partition("</head>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append(data.strip())

    def count_class(self, css_class):
        return sum(attributes.get("class") == css_class for _, attributes in self.tags)


def decode_uri(uri):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))))


def parse_points(path):
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path), float)


def test_write_report_leads_with_headline_and_uses_mm(tmp_path):
    page = ParsedPage(undersight.save(sample_result(), tmp_path))
    assert page.texts[0] == "3 defects found"
    assert (
        page.count_class("outline") == page.count_class("badge") == page.count_class("legend") == 3
    )
    expected = {
        "Area (mm²)",
        "0.70–0.95",
        "2 frames were saturated",
        "PCT 2 (°C)",
        "Pixel size (mm)",
    }
    assert expected <= set(page.texts)
    assert {"x, y (mm)", "x (mm)", "40", "Confidence", "Type"} <= set(page.texts)
    assert not [text for text in page.texts if "(px)" in text]


def test_write_report_draws_truth_beside_findings(tmp_path):
    result = sample_result()
    result.truth = sample_result(5).labels
    page = ParsedPage(undersight.save(result, tmp_path))
    assert "Truth (simulated)" in page.texts
    assert page.count_class("outline") == 3 + 5


def test_write_report_escapes_text_and_fetches_nothing(tmp_path):
    hostile = '"><script>x</script>{{ 1 }} & \udce9'
    result = sample_result(source=hostile)
    result.warnings, result.settings[hostile], result.tables = (
        [hostile],
        hostile,
        {hostile: [{hostile: hostile}]},
    )
    result.findings[0].label = result.findings[0].curves.x_label = hostile
    result.maps.names[0] = result.best_map = hostile[:-1]
    page = ParsedPage(undersight.save(result, tmp_path))
    assert "script" not in {tag for tag, _ in page.tags}
    assert page.texts[1].startswith(hostile[:-1])
    links = [item[key] for _, item in page.tags for key in ("src", "href") if key in item]
    assert len(links) == 3
    assert all(link.startswith("data:image/") for link in links)


def test_write_report_states_truncation(tmp_path):
    report = undersight.save(sample_result(400, (160, 160), maps=130), tmp_path)
    text = " ".join(ParsedPage(report).texts)
    for note in ("300 of 400", "48 of 400", "120 of 130"):
        assert note in text
    big = images.render_map("a", "", np.zeros((1500, 3000), np.float32), 640)
    assert decode_uri(big.uri).shape == (320, 640, 3)


def test_write_report_orders_best_maps_first(tmp_path):
    result = sample_result(0, maps=3)
    result.status, result.details = None, {"best_maps": {"A": "PCT 2", "B": "PCT 3"}}
    texts = ParsedPage(undersight.save(result, tmp_path)).texts
    order = ["The best map of each method", "PCT 2", "PCT 3", "The other maps", "PCT 1"]
    assert [text for text in texts if text in order] == order


def test_write_report_splits_wide_table(tmp_path):
    result = sample_result(0)
    result.tables = {"SNR": [{"map": "PCT 1"} | {f"Defect {k}": k for k in range(25)}]}
    page = ParsedPage(undersight.save(result, tmp_path))
    assert page.texts.count("Map") == 3
    assert all(page.texts.count(f"Defect {k}") == 1 for k in range(25))


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2)])
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf])
def test_write_report_draws_degenerate_maps(tmp_path, shape, value):
    maps = undersight.Maps(np.full((1, *shape), value), ["flat"])
    result = undersight.Result("a", "none found", np.ones(shape, "u2"), maps=maps, best_map="flat")
    assert ("no value" in ParsedPage(undersight.save(result, tmp_path)).texts) == (value != 0)


def test_render_map_matches_matplotlib_inferno():
    image = np.tile(np.arange(256.0), (2, 1))
    image[1, 7] = np.nan
    colours = decode_uri(images.render_map("a", "", image, 640, images.ColourScale(0, 255)).uri)
    expected = matplotlib.colormaps["inferno"](np.arange(256), bytes=True)[:, :3]
    np.testing.assert_allclose(colours[0], expected, atol=1)
    assert tuple(colours[1, 7]) == images.NO_VALUE_RGB


def test_compute_colour_range_ignores_outliers_and_keeps_findings():
    image, small = np.random.default_rng(0).normal(size=(300, 300)), np.zeros((300, 300))
    small[:9, :9] = 50
    assert images.compute_colour_range(image + small) == pytest.approx((-2.58, 2.58), abs=0.2)
    assert images.compute_colour_range(image + small, small) == pytest.approx(
        (-2.58, 5.16), abs=0.3
    )
    assert images.compute_colour_range(small) == (0, 50)
    image[::5, ::5] *= 1e4
    assert images.compute_colour_range(image) == pytest.approx((-4, 4), abs=1.5)


def test_trace_label_outlines_encloses_pixels_with_holes():
    y, x = np.mgrid[:50, :70]
    ring = np.abs(np.hypot(y - 25, x - 45) - 14) < 5
    labels = (ring * 7 + ((y < 4) & (x < 6)) * 2).astype(np.uint16)
    centres = np.column_stack([x.ravel(), y.ravel()]) + 0.5
    outlines = trace_label_outlines(labels, 10)
    assert [(item.id, len(item.loops)) for item in outlines] == [(2, 1), (7, 2)]
    for item in outlines:
        inside = sum(Polygon(loop).contains_points(centres) for loop in item.loops) % 2 == 1
        expected = labels.ravel() == item.id
        assert (inside & expected).sum() / (inside | expected).sum() > 0.95


def test_build_chart_aligns_ticks_and_keeps_peak():
    x, y = np.geomspace(0.01, 100, 4001), np.zeros(4001)
    y[3000] = 10  # at x = 10
    chart = svg.build_chart(Curves(list(x), {"a": list(y)}, "t", "T"))
    points = parse_points(chart.paths["a"])
    x_ticks, y_ticks = (
        {label: at for at, label in ticks} for ticks in (chart.x_ticks, chart.y_ticks)
    )
    assert list(x_ticks) == ["0.01", "0.1", "1", "10", "100"]
    assert tuple(points[points[:, 1].argmin()]) == (x_ticks["10"], y_ticks["10"])
    assert len(points) < 200


def test_build_chart_draws_power_law_straight():
    x = np.geomspace(0.1, 100, 20)
    points = parse_points(
        svg.build_chart(Curves(list(x), {"a": list(x**-0.5)}, "t", "T")).paths["a"]
    )
    np.testing.assert_allclose(points, np.linspace(points[0], points[-1], 20), atol=0.1)


def test_build_overlay_separates_badges():
    labels = np.zeros((400, 400), np.uint16)
    labels[200:203, 200:203], labels[200:203, 204:207] = 1, 2
    (_, *first), (_, *second) = svg.build_overlay(
        trace_label_outlines(labels, 10), labels.shape, 760, None
    ).badges
    assert np.hypot(*np.subtract(first, second)) > 18


@given(arrays(np.float32, (2, 6), elements=st.floats(width=32)))
def test_build_chart_keeps_points_inside(values):
    chart = svg.build_chart(Curves(values[0].tolist(), {"a": values[1].tolist()}, "t", "T"))
    assert (chart is None) == (not np.isfinite(values).all(axis=0).any())
    if chart:
        points = parse_points(chart.paths["a"])
        assert ((points >= 0) & (points <= (svg.CHART_WIDTH, svg.CHART_HEIGHT))).all()


def test_plot_draws_findings_truth_or_map_grid():
    result = sample_result(source="$a_$.seq")
    result.truth = sample_result(2).labels
    figure = undersight.plot(result)
    figure.savefig(io.BytesIO())
    assert [[text.get_text() for text in axis.texts] for axis in figure.axes[:2]] == [
        ["1", "2", "3"],
        ["1", "2"],
    ]
    comparison = sample_result(0, maps=5)
    comparison.status = None
    assert [
        axis.get_title() for axis in undersight.plot(comparison).axes[:5]
    ] == comparison.maps.names
    pyplot.close("all")


def test_main_image_shows_weak_finding_beside_strong_one():
    result = sample_result(2, maps=1)
    result.maps.images[0] += 500 * (result.labels == 1) + 3 * (result.labels == 2)
    scale = images.compute_main_scale(result)
    brightness = scale.render_image(result.maps.images[0], 100).mean(axis=2)
    background, strong, weak = (brightness[result.labels == index].mean() for index in range(3))
    assert background + 40 < weak < strong - 40
    assert undersight.plot(result).axes[0].images[0].norm(8.0) > 0.25
    pyplot.close("all")


def test_write_report_omits_confidence_of_added_finding_and_exponents(tmp_path):
    result = sample_result(2)
    result.findings[0].score = None
    result.details["duration_s"], result.settings["diffusivity"] = np.float64(1512.3), 0.41666667
    texts = ParsedPage(undersight.save(result, tmp_path)).texts
    assert texts[texts.index("subsurface") + 1] == "–"
    assert {"1512", "0.4167"} <= set(texts)


def test_write_report_embeds_video(tmp_path):
    result = sample_result(0)
    result.files = {"a b.mp4": lambda path: path.write_bytes(b"")}
    page = ParsedPage(undersight.save(result, tmp_path))
    assert [item["src"] for tag, item in page.tags if tag == "video"] == ["./a%20b.mp4"]


def test_write_index_totals_sizes(tmp_path):
    rows = [
        vars(Outcome(Path(name), Path(name), error, findings=count, details=details))
        | {"report": "report.html", "thumbnail": None}
        for name, error, count, details in [
            ("a", None, 2, {"total_area_mm2": 10.5, "max_length_mm": 4.0}),
            ("b", None, 5, {"total_area_mm2": 20.0, "max_length_mm": 3.0}),
            ("c", "unreadable", None, {}),
        ]
    ]
    write_index(rows, {}, tmp_path / "index.html")
    texts = ParsedPage(tmp_path / "index.html").texts
    assert texts[texts.index("All inputs") + 1 :][:3] == ["7", "30.5", "4.00"]
