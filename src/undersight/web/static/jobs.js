// The strip of uploads and jobs in progress, on every page.

import { getJson, buildResultLink, sendJson } from "./api.js";
import { createButton, el, replaceChildren, showMessage, withErrorAlert } from "./dom.js";

const strip = document.getElementById("jobs");
const polledJobs = new Map(); // a job's id, to its row and the page that started it

export const JOB_NAMES = {
  defects: "Hidden defects", cracks: "Cracks", oddy: "Oddy test", condition: "Condition",
};

/** A row with a bar and a Cancel button. */
export function createProgressRow(title, cancel) {
  const bar = el("progress", { max: 1, "aria-label": title });
  const step = el("span", { class: "note" });
  const row = el("div", { class: "job" }, el("strong", {}, title), bar, step, createButton("Cancel", cancel));
  strip.append(row);
  return {
    showProgress(text, fraction) {
      step.textContent = text;
      if (fraction > 0) bar.value = fraction;
      else bar.removeAttribute("value");
    },
    remove: () => row.remove(),
  };
}

export async function startJob(request) {
  showMessage("");
  pollJob(await sendJson("POST", "jobs", {}, request), location.hash);
}

export const watchJobs = withErrorAlert(async () => {
  for (const job of await getJson("jobs")) if (isActive(job)) pollJob(job, null);
});

const isActive = (job) => job.state === "waiting" || job.state === "running";

const pollJob = withErrorAlert(async (job, originHash) => {
  if (polledJobs.has(job.id)) return;
  const { inputs, demo, job: name } = job.order;
  const subject = demo ? "demo" : inputs.length > 1 ? `${inputs.length} inputs` : inputs[0].split("/").pop();
  const row = createProgressRow(`${JOB_NAMES[name]}: ${subject}`, () => sendJson("DELETE", `jobs/${job.id}`));
  polledJobs.set(job.id, row);
  try {
    while (isActive(job)) {
      row.showProgress(job.state === "waiting" ? "Waiting" : job.step || "Starting", job.progress);
      await new Promise((resolve) => setTimeout(resolve, 200));
      job = await getJson(`jobs/${job.id}`);
    }
  } finally {
    row.remove();
  }
  reportCompletion(job, originHash);
});

function reportCompletion(job, originHash) {
  const failures = job.done.filter((report) => report.error);
  const results = job.done.filter((report) => report.result).map((report) => report.result);
  dispatchEvent(new CustomEvent("results", { detail: results }));
  if (job.state === "cancelled") showMessage("Cancelled.", "info");
  else if (job.state === "failed") showMessage(job.error);
  else if (failures.length) {
    const reasons = failures.slice(0, 5).map((report) => report.error).join("\n");
    showMessage(`${failures.length} of ${job.done.length} inputs failed:\n${reasons}`);
  } else if (results.length === 1 && originHash === location.hash) location.hash = buildResultLink(results[0]);
}
