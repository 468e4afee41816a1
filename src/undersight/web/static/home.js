// The start page: choose a job, give it files, and open recent results.

import { downloadFile, getJson, buildResultLink } from "./api.js";
import { createButton, createField, createSelect, el, replaceChildren, withErrorAlert } from "./dom.js";
import { JOB_NAMES, startJob } from "./jobs.js";
import { pickPath } from "./picker.js";
import { listSelectedFiles, listDroppedFiles, uploadFiles } from "./uploads.js";

const JOBS = {
  defects: {
    purpose: "Outline, size and depth, from a thermal recording",
    drop: "Drop a recording, or a folder of its frames",
    options: ["material", "pixel_size", "fps"],
  },
  cracks: {
    purpose: "Length and width, from photos or FLIR images of concrete",
    drop: "Drop photos, or a folder of them",
    options: ["pixel_size"],
  },
  oddy: {
    purpose: "Coupons found, measured and rated against your library",
    drop: "Drop photos of coupons, or a folder of them",
    options: ["library", "control"],
  },
  condition: {
    purpose: "A device's state, by a model fitted to its recordings",
    drop: "Drop a recording of the device",
    options: ["model", "fps"],
  },
};
const NUMBER_LABELS = { pixel_size: "Pixel size (mm)", fps: "Frame rate (Hz)" };
const FILE_LABELS = {
  library: ["Reference library", "the workbench's own"],
  control: ["Photo of the control", "none"],
  model: ["Model", "choose one"],
};
const stored = JSON.parse(sessionStorage.getItem("start") ?? "{}");
const state = { job: "defects", defects: {}, cracks: {}, oddy: {}, condition: {}, ...stored };

export async function createHomePage(signal) {
  const serverInfo = await getJson("about");
  const form = el("section", { class: "card" });
  const recent = el("section");
  const saveState = () => sessionStorage.setItem("start", JSON.stringify(state));

  function submitJob(request) {
    if ([...form.querySelectorAll("input[type=number]")].every((input) => input.reportValidity())) {
      return startJob({ job: state.job, options: request.demo ? {} : state[state.job], ...request });
    }
  }

  async function uploadAndStart(files) {
    const inputs = await uploadFiles(files, serverInfo.upload_limit);
    if (inputs.length) await submitJob({ inputs });
  }

  function setOption(name, value) {
    state[state.job][name] = value || undefined;
    saveState();
  }

  function createOption(name) {
    const value = state[state.job][name];
    if (name === "material") {
      const choices = [["", "unknown (no depths)"], ...serverInfo.materials.map((material) => [material, material])];
      return createField("Material", createSelect(choices, value, { onchange: (e) => setOption(name, e.target.value) }));
    }
    if (name in NUMBER_LABELS) {
      return createField(NUMBER_LABELS[name], el("input", {
        type: "number", step: "any", min: 1e-6, value, placeholder: "if the file lacks it",
        oninput: (event) => setOption(name, event.target.valueAsNumber),
      }));
    }
    const [title, placeholder] = FILE_LABELS[name];
    const updatePath = (path) => {
      setOption(name, path);
      renderForm();
    };
    const chooseFile = async () => updatePath((await pickPath(title, serverInfo.folder, false)) ?? value);
    return el("div", { class: "field" }, el("span", {}, title), el("div", { class: "row" },
      createButton(value?.split("/").pop() ?? `${placeholder}…`, chooseFile, { "aria-label": title, "data-focus": name }),
      value && createButton("Clear", () => updatePath(""))));
  }

  function createFileInput(text, properties) {
    const input = el("input", {
      type: "file", multiple: true, hidden: true, ...properties,
      onchange: () => {
        const files = listSelectedFiles(input);
        input.value = "";
        return uploadAndStart(files);
      },
    });
    return [input, createButton(text, () => input.click())];
  }

  function renderForm() {
    const zone = el("div", {
      class: "drop",
      ondragover: () => zone.classList.add("over"),
      ondragleave: () => zone.classList.remove("over"),
      ondrop: async (event) => {
        zone.classList.remove("over");
        await uploadAndStart(await listDroppedFiles(event.dataTransfer));
      },
    },
    el("strong", {}, JOBS[state.job].drop),
    el("div", { class: "row" },
      createFileInput("Upload files", { id: "files" }),
      createFileInput("Upload a folder", { id: "folder", webkitdirectory: true }),
      createButton("Pick from the served directory", async () => {
        const path = await pickPath("Pick an input", serverInfo.folder, true);
        if (path) await submitJob({ inputs: [path] });
      }),
      createButton("Try the demo", () => submitJob({ demo: true }), { class: "primary" })),
    el("span", { class: "note" }, `Uploads are kept in ${serverInfo.folder}, up to ${serverInfo.upload_limit / 1e9} GB per file.`));
    const createJobChoice = (name) => el("button", {
      type: "button", class: "choice", "aria-pressed": String(name === state.job), "data-focus": name,
      onclick: () => {
        state.job = name;
        saveState();
        renderForm();
      },
    }, el("strong", {}, JOB_NAMES[name]), el("span", {}, JOBS[name].purpose));
    replaceChildren(form,
      el("div", { class: "choices" }, Object.keys(JOBS).map(createJobChoice)),
      el("div", { class: "row options" }, JOBS[state.job].options.map(createOption)),
      zone);
  }

  async function renderRecentResults() {
    const results = await getJson("results");
    replaceChildren(recent, results.length > 0 && [
      el("div", { class: "row spread" }, el("h2", {}, "Recent results"),
        results.some((recentResult) => recentResult.job === "oddy")
          && createButton("Download the Oddy sheet", () => downloadFile("oddy/sheet"))),
      el("div", { class: "results" }, results.map((recentResult) =>
        el("a", { class: "result", href: buildResultLink(recentResult.result) },
          el("img", { src: recentResult.thumbnail, alt: "" }),
          el("strong", { class: recentResult.tone }, recentResult.headline),
          el("span", {}, recentResult.source),
          el("span", { class: "note" }, JOB_NAMES[recentResult.job] ?? "Demo", recentResult.reviewed && " · reviewed")))),
    ]);
  }

  document.title = "Undersight";
  addEventListener("results", withErrorAlert(renderRecentResults), { signal });
  renderForm();
  await withErrorAlert(renderRecentResults)();
  return [el("h1", { tabindex: -1 }, "Start an inspection"), form, recent];
}
