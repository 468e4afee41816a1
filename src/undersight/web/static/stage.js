// An image to zoom, pan and draw on, by mouse, touch or keyboard. Coordinates are image pixels.

import { replaceChildren, svg } from "./dom.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const buildPath = (loops) => loops.map((loop) => `M${loop.join("L")}Z`).join("");
const findTopLeft = (loops) => loops.flat().reduce((a, b) => (a[0] + a[1] <= b[0] + b[1] ? a : b), [1e9, 1e9]);

export const getCorners = ([x0, y0, x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

export class Stage {
  /** `onPoint([x, y], key)` is called for a click that draws nothing, with the finding under it. */
  constructor([rows, columns], onPoint, signal) {
    Object.assign(this, { rows, columns, onPoint, points: [], drawing: null, findings: [] });
    this.cursor = [Math.floor(columns / 2) + 0.5, Math.floor(rows / 2) + 0.5];
    this.image = svg("image", { width: columns, height: rows, preserveAspectRatio: "none" });
    this.layer = svg("g");
    this.sketch = svg("g", { class: "sketch" });
    this.node = svg("svg", {
      class: "stage", tabindex: 0, role: "application",
      "aria-label": "The image. Arrow keys move the cursor, and Enter clicks.",
      onpointerdown: (event) => this.handlePointerDown(event),
      onpointermove: (event) => this.handlePointerMove(event),
      onpointerup: (event) => this.handlePointerUp(event),
      onpointercancel: () => (this.pressed = null),
      onkeydown: (event) => this.handleKey(event),
      ondblclick: () => this.finishOutline(),
      onwheel: (event) => {
        event.preventDefault();
        this.zoomBy(event.deltaY < 0 ? 1.25 : 0.8, this.getPointerPosition(event));
      },
    }, this.image, this.layer, this.sketch);
    this.node.style.aspectRatio = clamp(columns / rows, 1, 2);
    const resizing = new ResizeObserver(() => this.renderFindings());
    resizing.observe(this.node);
    signal.addEventListener("abort", () => resizing.disconnect());
    this.fitToView();
  }

  fitToView() {
    this.setView(0, 0, 1);
  }

  setView(x, y, zoom) {
    this.zoomed = clamp(zoom, 1, Math.max(1, this.columns / 12));
    const width = this.columns / this.zoomed, height = this.rows / this.zoomed;
    this.view = [clamp(x, 0, this.columns - width), clamp(y, 0, this.rows - height), width, height];
    this.node.setAttribute("viewBox", this.view.join(" "));
    this.renderFindings();
  }

  zoomBy(factor, [x, y] = this.cursor) {
    const shrink = this.zoomed / clamp(this.zoomed * factor, 1, Math.max(1, this.columns / 12));
    this.setView(x - (x - this.view[0]) * shrink, y - (y - this.view[1]) * shrink, this.zoomed / shrink);
  }

  /** Move the cursor, and the view if the cursor would leave it. */
  moveCursor(x, y) {
    this.cursor = [clamp(x, 0.5, this.columns - 0.5), clamp(y, 0.5, this.rows - 0.5)];
    const [left, top, width, height] = this.view, [cx, cy] = this.cursor;
    const isVisible = cx >= left && cx <= left + width && cy >= top && cy <= top + height;
    this.setView(isVisible ? left : cx - width / 2, isVisible ? top : cy - height / 2, this.zoomed);
  }

  /** Let the user draw a "box" or an "outline". Resolves to the box or the points, or to null. */
  requestShape(shape) {
    this.endDrawing();
    this.node.classList.add("drawing");
    this.node.focus();
    return new Promise((resolve) => (this.drawing = { shape, resolve }));
  }

  endDrawing(geometry = null) {
    this.drawing?.resolve(geometry);
    Object.assign(this, { drawing: null, points: [] });
    this.node.classList.remove("drawing");
    this.renderFindings();
  }

  finishOutline() {
    if (this.drawing?.shape === "outline" && this.points.length > 2) this.endDrawing(this.points);
  }

  handleClick(point, key) {
    if (!this.drawing) return this.onPoint(point.map(Math.floor), key);
    const isNear = (other) => other && Math.hypot(other[0] - point[0], other[1] - point[1]) < 7 * this.getPixelScale();
    if (this.points.length > 2 && (isNear(this.points[0]) || isNear(this.points.at(-1)))) return this.finishOutline();
    this.points.push(point.map((value) => Math.round(value * 10) / 10));
    if (this.drawing.shape === "box" && this.points.length === 2) this.endDrawing(this.buildBox(...this.points));
    this.renderFindings();
  }

  buildBox([xa, ya], [xb, yb]) {
    const floorMin = (a, b) => Math.floor(Math.min(a, b)), ceilMax = (a, b) => Math.floor(Math.max(a, b)) + 1;
    return [floorMin(xa, xb), floorMin(ya, yb), Math.min(ceilMax(xa, xb), this.columns), Math.min(ceilMax(ya, yb), this.rows)];
  }

  /** Image pixels per screen pixel. */
  getPixelScale() {
    return this.node.isConnected ? 1 / this.node.getScreenCTM().a : 1;
  }

  getPointerPosition(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.node.getScreenCTM().inverse());
    return [clamp(x, 0, this.columns - 0.01), clamp(y, 0, this.rows - 0.01)];
  }

  handlePointerDown(event) {
    if (event.button) return;
    const key = event.target.closest("[data-key]")?.dataset.key;
    this.pressed = { x: event.clientX, y: event.clientY, at: this.getPointerPosition(event), view: this.view, key };
    this.node.setPointerCapture(event.pointerId);
  }

  handlePointerMove(event) {
    const from = this.pressed;
    if (this.drawing) this.cursor = this.getPointerPosition(event);
    if (from && Math.hypot(event.clientX - from.x, event.clientY - from.y) > 5) from.dragged = true;
    if (from?.dragged && this.drawing?.shape === "box") this.points = [from.at];
    else if (from?.dragged) {
      const [x, y] = from.view, unit = this.getPixelScale();
      this.setView(x - (event.clientX - from.x) * unit, y - (event.clientY - from.y) * unit, this.zoomed);
    }
    if (this.drawing) this.renderSketch();
  }

  handlePointerUp(event) {
    const from = this.pressed;
    this.pressed = null;
    if (!from || (from.dragged && this.drawing?.shape !== "box")) return;
    this.cursor = this.getPointerPosition(event);
    this.renderSketch();
    return this.handleClick(this.cursor, from.key);
  }

  handleKey(event) {
    if (event.key in ARROWS) {
      const step = Math.max(1, Math.round(this.getPixelScale() * (event.shiftKey ? 20 : 2)));
      this.moveCursor(...this.cursor.map((value, axis) => value + step * ARROWS[event.key][axis]));
    } else if (event.key === "Backspace" && this.drawing) {
      this.points.pop();
      this.renderSketch();
    } else if (event.key !== "Enter") return;
    event.preventDefault();
    if (event.key === "Enter") return this.handleClick(this.cursor);
  }

  updateState(changes) {
    Object.assign(this, changes);
    this.renderFindings();
  }

  renderFindings() {
    const unit = this.getPixelScale();
    replaceChildren(this.layer, !this.areOutlinesHidden && this.findings.map(({ key, id, status, loops }) =>
      svg("g", { class: `finding ${status} ${key === this.selected ? "selected" : ""}`, "data-key": key },
        svg("path", { class: "halo", d: buildPath(loops) }),
        svg("path", { class: "edge", d: buildPath(loops) }),
        svg("g", { transform: `translate(${findTopLeft(loops).map((at) => Math.max(at - 9 * unit, 11 * unit))}) scale(${unit})` },
          svg("circle", { r: 10 }), svg("text", { y: 4 }, id)))));
    this.renderSketch();
  }

  renderSketch() {
    const [x, y] = this.cursor, arm = 9 * this.getPixelScale();
    const isBox = this.drawing?.shape === "box";
    const loop = this.points.length && (isBox ? getCorners(this.buildBox(this.points[0], this.cursor)) : [...this.points, this.cursor]);
    const lines = [
      ["", this.region && buildPath([getCorners(this.region)])],
      ["", loop && buildPath([loop])],
      [this.marked ? "" : "cursor", `M${x - arm},${y}h${2 * arm}M${x},${y - arm}v${2 * arm}`],
    ];
    replaceChildren(this.sketch, lines.map(([kind, d]) =>
      d && svg("g", { class: kind }, svg("path", { class: "halo", d }), svg("path", { class: "edge", d }))));
  }
}
