// The controls under the stage: the layer, the frame and the colour range.

import { sendRequest } from "./api.js";
import { createButton, createField, createSelect, el, formatNumber, withErrorAlert } from "./dom.js";

const MAX_PLAYBACK_SECONDS = 12; // a long recording skips frames to be over by then

export function createPlayer(result, view, stage, signal) {
  const layers = [
    ...(view.has_photo ? [["photo:0", "Photo"]] : []),
    ...view.maps.map(([name], index) => [`map:${index}`, name]),
    ...(view.frames ? [["frame:0", "Frames"]] : []),
  ];
  const first = view.has_photo || !view.maps.length ? layers[0]?.[0] : `map:${view.best_map}`;
  const layer = createSelect(layers, first, { onchange: () => selectLayer(layer.value) });
  const createLimitInput = (name) => el("input", {
    type: "number", step: "any", "aria-label": name,
    onchange: () => {
      fixed.checked = true;
      return loadImage();
    },
  });
  const low = createLimitInput("Lowest value"), high = createLimitInput("Highest value"), unit = el("span", { class: "note" });
  const fixed = el("input", { type: "checkbox", onchange: () => loadImage() });
  const colours = el("div", { class: "row colours" },
    low, el("i", { class: "ramp" }), high, unit, el("label", {}, fixed, " Keep range"));
  const slider = el("input", {
    type: "range", max: Math.max(view.frames - 1, 0), value: 0, "aria-label": "Frame",
    oninput: () => seekFrame(slider.valueAsNumber),
  });
  const clock = el("span", { class: "note clock" }, `${view.frames} frames`);
  const play = createButton("Play", () => togglePlay());
  let playing = null, loading = null, isStale = false;

  async function fetchImage() {
    const [kind, number] = layer.value.split(":");
    const index = kind === "frame" ? slider.value : number;
    const range = fixed.checked ? { low: low.value, high: high.value } : {};
    const response = await sendRequest("picture", { result, kind, index, ...range, version: view.version });
    const previousUrl = stage.image.getAttribute("href");
    const url = URL.createObjectURL(await response.blob());
    await Object.assign(new Image(), { src: url }).decode(); // or the stage would blink
    stage.image.setAttribute("href", url);
    stage.image.dataset.shown = `${kind}:${index}`;
    URL.revokeObjectURL(previousUrl);
    colours.hidden = kind === "photo";
    stage.node.classList.toggle("photo", kind === "photo");
    const getHeader = (name) => response.headers.get(`X-${name}`);
    if (!fixed.checked) [low.value, high.value] = [formatNumber(getHeader("Low")), formatNumber(getHeader("High"))];
    unit.textContent = kind === "map" ? view.maps[index][1] : getHeader("Unit")?.replace("celsius", "°C");
    if (kind === "frame") {
      const time = getHeader("Time") === null ? "" : ` · ${formatNumber(getHeader("Time"))} s`;
      clock.textContent = `${Number(index) + 1} of ${view.frames}${time}`;
    }
  }

  /** One request at a time; a scrub then skips to the latest frame. */
  function loadImage() {
    isStale = true;
    return (loading ??= (async () => {
      try {
        while (isStale && layers.length) {
          isStale = false;
          await fetchImage();
        }
      } finally {
        await null; // `loading` is set only after this function's first pause
        loading = null;
      }
    })());
  }

  function selectLayer(value) {
    playing = null;
    layer.value = value;
    fixed.checked = false;
    return loadImage();
  }

  function seekFrame(frame) {
    if (!view.frames) return;
    slider.value = frame;
    if (layer.value !== "frame:0") [layer.value, fixed.checked] = ["frame:0", false];
    return loadImage();
  }

  async function togglePlay() {
    if (playing || view.frames < 2) return (playing = null);
    const run = (playing = {}), step = Math.ceil(view.frames / MAX_PLAYBACK_SECONDS / 25);
    play.textContent = "Pause";
    try {
      if (slider.valueAsNumber >= view.frames - 1) slider.value = 0;
      while (playing === run && !signal.aborted && slider.valueAsNumber < view.frames - 1) {
        await Promise.all([seekFrame(slider.valueAsNumber + step), new Promise((resolve) => setTimeout(resolve, 40))]);
      }
    } finally {
      if (playing === run) playing = null;
      if (!playing) play.textContent = "Play";
    }
  }

  withErrorAlert(loadImage)();
  return {
    togglePlay,
    reloadMap: () => layer.value.startsWith("map:") && loadImage(),
    stepFrames: (frames) => seekFrame(slider.valueAsNumber + frames),
    showNextLayer: () => selectLayer(layers[(layer.selectedIndex + 1) % layers.length][0]),
    node: el("div", { class: "player" },
      view.frames > 1 && el("div", { class: "row" }, play, slider, clock),
      el("div", { class: "row spread" }, layers.length > 1 && createField("Show", layer), colours)),
  };
}
