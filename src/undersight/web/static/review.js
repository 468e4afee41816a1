// One result of any job: view, review and export.

import { buildUrl, downloadFile, getJson, sendJson } from "./api.js";
import { createChart } from "./chart.js";
import { createCouponActions } from "./coupons.js";
import { createButton, createTable, el, replaceChildren, withErrorAlert } from "./dom.js";
import { createFindingsPanel } from "./findings.js";
import { JOB_NAMES, startJob } from "./jobs.js";
import { createPlayer } from "./player.js";
import { Stage, getCorners } from "./stage.js";

const NEW_LABELS = { defects: "subsurface", cracks: "crack", oddy: "Cu" };
const HINTS = {
  box: "Drag a box, or click two corners.",
  outline: "Click around it, then click the first point again.",
};
const KEYS = [
  ["N, P", "Next or previous finding"], ["A, R", "Accept or reject it"], ["D", "Redraw it"],
  ["F", "Add a finding"], ["G", "Draw a region"], ["M", "Next map"], ["H", "Hide the outlines"],
  ["K", "Play or pause"], [", .", "A frame back or on"], ["+ − 0", "Zoom in, out, to fit"],
  ["Arrows, Enter", "On the image: move the cursor (faster with Shift) and click"],
  ["Esc", "Stop drawing"],
];

export async function createReviewPage(result, signal) {
  let view = await getJson("result", { result }), selected = null, logTime = false, curve = null;
  let saving = Promise.resolve();
  const header = el("header"), list = el("section"), probe = el("section", { class: "probe" });
  const hint = el("span", { class: "hint", role: "status" }), extras = el("div"), controls = el("div");
  const stage = new Stage(view.shape, handleClick, signal);
  let playback, released;

  // A field saves when a press elsewhere leaves it. Redrawing then would swallow that click.
  addEventListener("pointerdown", () => (released = new Promise((resolve) => {
    for (const name of ["pointerup", "pointercancel", "contextmenu"]) {
      addEventListener(name, () => setTimeout(resolve), { once: true });
    }
    setTimeout(resolve, 1000);
  })), { signal });

  async function handleClick([x, y], key) {
    if (key) selectFinding(key, false);
    if (view.frames > 1) await showCurve([x, y, x + 1, y + 1]);
  }

  async function showCurve(box) {
    const [x, y, right, bottom] = box, width = right - x, height = bottom - y;
    const isRegion = width * height > 1;
    stage.updateState({ region: isRegion && box, marked: !isRegion });
    const name = isRegion ? `Region ${x}, ${y} to ${right}, ${bottom}` : `Pixel ${x}, ${y}`;
    curve = { name, region: isRegion && box, ...(await getJson("curve", { result, x, y, width, height })) };
    renderCurve();
  }

  function renderCurve() {
    if (view.frames < 2) return replaceChildren(probe);
    const lines = curve && { [curve.name]: curve.values, ...(curve.sound && { "Sound material nearby": curve.sound }) };
    const toggle = el("input", {
      type: "checkbox", checked: logTime, "data-focus": "log",
      onchange: () => {
        logTime = !logTime;
        renderCurve();
      },
    });
    replaceChildren(probe,
      el("div", { class: "row spread" }, el("h2", {}, "Curve"), curve && el("label", {}, toggle, " Log time")),
      curve
        ? createChart({ x: curve.times, lines, x_label: `Time (${curve.time_unit})`, y_label: curve.unit }, logTime)
        : el("p", { class: "note" }, "Click a pixel, or draw a region, to see it over time."),
      curve?.region && view.job === "defects" && view.order
        && createButton("Inspect only this region", () => rerunJob({ roi: curve.region })));
  }

  const rerunJob = (changes = {}) =>
    startJob({ ...view.order, options: { ...view.order.options, ...changes } });

  async function requestShape(shape) {
    const drawn = stage.requestShape(shape);
    await null; // a drawing that this one replaces clears the hint first
    replaceChildren(hint, HINTS[shape], shape === "outline" && createButton("Finish", () => stage.finishOutline()),
      createButton("Stop drawing", () => stage.endDrawing()));
    return drawn.finally(() => stage.drawing || replaceChildren(hint));
  }

  async function requestOutline() {
    const drawn = await requestShape(isOddy ? "box" : "outline");
    return drawn && (isOddy ? getCorners(drawn) : drawn);
  }

  /** Changes go out one after another, so that the page ends on the latest. */
  function saveChange(method, key, body) {
    const saved = saving.then(async () => {
      const changed = await sendJson(method, "findings", { result, key }, body);
      view = changed.view;
      if (method === "POST") selected = changed.key;
      await released;
      renderReview();
      withErrorAlert(playback.reloadMap)(); // a map may depend on the findings
    });
    saving = saved.catch(() => {});
    return saved;
  }

  function selectFinding(key, movesCursor = true) {
    selected = key;
    const box = view.findings.find((finding) => finding.key === key).box;
    if (movesCursor) stage.moveCursor((box[0] + box[2]) / 2, (box[1] + box[3]) / 2);
    renderReview();
    list.querySelector("li.selected").scrollIntoView({ block: "nearest", container: "nearest" });
  }

  function selectAdjacent(step) {
    const keys = view.findings.map((finding) => finding.key), at = keys.indexOf(selected);
    if (keys.length) selectFinding(keys.at(at < 0 ? Math.min(step, 0) : (at + step) % keys.length));
  }

  const changeFinding = (body, key = selected) => key && saveChange("PATCH", key, body);
  // A coupon's new box or metal is measured and rated again; the old rating does not hold for it.
  const isOddy = view.job === "oddy";
  const rerunAfter = (saved) => saved.then(() => isOddy && view.order && rerunJob());
  const correctCoupon = (body, key = selected) => rerunAfter(saveChange("PATCH", key, { ...body, status: "open" }));
  const undoDecision = () => rerunAfter(saveChange("DELETE", selected));
  const redrawFinding = async () => {
    const key = selected, outline = key && (await requestOutline());
    if (!outline) return;
    const [metal] = view.findings.find((finding) => finding.key === key).label.split("-");
    await (isOddy ? correctCoupon({ outline, label: metal }, key) : changeFinding({ outline, status: "accepted" }, key));
  };
  const addFinding = async () => {
    const outline = await requestOutline();
    const label = NEW_LABELS[view.job] ?? view.findings[0]?.label ?? "finding";
    if (outline) await rerunAfter(saveChange("POST", null, { outline, label, status: isOddy ? "open" : "accepted" }));
  };
  const drawRegion = async () => {
    const box = view.frames > 1 && (await requestShape("box"));
    if (box) await showCurve(box);
  };
  const toggleOutlines = () => {
    stage.updateState({ areOutlinesHidden: !stage.areOutlinesHidden });
    outlineToggle.setAttribute("aria-pressed", String(stage.areOutlinesHidden));
  };
  const outlineToggle = createButton("Hide outlines", toggleOutlines, { "aria-pressed": "false" });

  function renderReview() {
    document.title = `${view.source}: ${view.headline}`;
    const createExportButton = (text, kind) => createButton(text, () => saving.then(() => downloadFile("export", { result, kind })));
    replaceChildren(header,
      el("div", { class: `verdict ${view.tone}` },
        el("h1", { tabindex: -1 }, view.headline),
        el("p", {}, el("strong", {}, view.source), ` · ${JOB_NAMES[view.job] ?? view.job}`,
          view.simulated && " · simulated, not measured")),
      el("div", { class: "row" },
        view.order && createButton("Run again", () => rerunJob()),
        view.order?.options.roi && createButton("Inspect the whole frame", () => rerunJob({ roi: null })),
        createExportButton("Download report", "report"), createExportButton("Download findings", "findings"),
        view.order && createExportButton("Download labels", "labels"),
        isOddy && createCouponActions({ result, view })),
      view.warnings.length > 0
        && el("ul", { class: "warnings" }, view.warnings.map((warning) => el("li", {}, warning))));
    replaceChildren(list, createFindingsPanel({ result, view, selected, selectFinding, changeFinding, correctCoupon, redrawFinding, addFinding, undoDecision }));
    stage.updateState({ findings: view.findings, selected });
  }

  function renderPage() {
    playback = createPlayer(result, view, stage, signal);
    replaceChildren(controls, playback.node);
    const figures = view.figures.map((figure, index) => ({ ...figure, index }));
    const createFigureImage = ({ index, title }) => el("img", {
      src: buildUrl("picture", { result, kind: "figure", index, version: view.version }), alt: title, loading: "lazy",
    });
    replaceChildren(extras,
      Object.entries(view.tables).map(([title, content]) => [el("h2", {}, title), createTable(content)]),
      [...Map.groupBy(figures, (figure) => figure.section)].map(([section, members]) => [
        el("h2", {}, section),
        el("div", { class: "figures" }, members.map((figure) => el("figure", {},
          el("figcaption", {}, figure.title), figure.curves ? createChart(figure.curves) : createFigureImage(figure),
          el("p", { class: "note" }, figure.note))))]),
      el("div", { class: "row" }, view.files.map((name) => createButton(name, () => downloadFile("file", { result, name })))));
    renderReview();
    renderCurve();
  }

  const shortcuts = {
    n: () => selectAdjacent(1), p: () => selectAdjacent(-1), d: redrawFinding, f: addFinding, g: drawRegion, h: toggleOutlines,
    a: () => changeFinding({ status: "accepted" }), r: () => changeFinding({ status: "rejected" }),
    m: () => playback.showNextLayer(), k: () => playback.togglePlay(),
    ",": () => playback.stepFrames(-1), ".": () => playback.stepFrames(1),
    "+": () => stage.zoomBy(1.5), "=": () => stage.zoomBy(1.5), "-": () => stage.zoomBy(1 / 1.5),
    0: () => stage.fitToView(), escape: () => stage.endDrawing(),
  };
  addEventListener("keydown", withErrorAlert((event) => {
    const typing = event.target.matches("select, input:not([type=range], [type=checkbox])");
    if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
    return shortcuts[event.key.toLowerCase()]?.();
  }), { signal });
  addEventListener("results", withErrorAlert(async ({ detail }) => {
    if (!detail.includes(result)) return;
    view = await getJson("result", { result });
    renderPage();
  }), { signal });

  renderPage();
  return [
    header,
    el("div", { class: "review" },
      el("section", { class: "viewer" },
        el("div", { class: "row" },
          createButton("Zoom in", shortcuts["+"]), createButton("Zoom out", shortcuts["-"]), createButton("Fit", shortcuts[0]),
          outlineToggle, view.frames > 1 && createButton("Draw a region", drawRegion)),
        el("div", { class: "frame" }, stage.node, hint), controls),
      el("aside", {}, list, probe)),
    extras,
    el("details", {}, el("summary", {}, "Keys"), createTable({ headings: ["Key", "Action"], rows: KEYS })),
  ];
}
