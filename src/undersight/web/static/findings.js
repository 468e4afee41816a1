// The list of findings, and the details of the selected one.

import { createCouponControls } from "./coupons.js";
import { createButton, createField, el } from "./dom.js";

// The first two of these that a finding has are shown in its row.
const SUMMARY_FIELDS = [
  "Depth (mm)", "Length (mm)", "Max width (mm)", "Length (px)", "Max width (px)",
  "Difference", "Severity", "Area (mm²)", "Confidence",
];

export function createFindingsPanel({ view, selected, selectFinding, changeFinding, redrawFinding, addFinding, undoDecision, ...page }) {
  const createItem = (finding) => el("li", { class: finding.key === selected ? "selected" : null },
    el("button", {
      type: "button", class: `summary ${finding.status}`, "data-focus": finding.key,
      "aria-expanded": String(finding.key === selected), onclick: () => selectFinding(finding.key),
    },
    el("b", {}, finding.id),
    el("span", {}, finding.label, el("small", {}, formatSummary(finding))),
    el("em", {}, finding.remark === "open" ? "" : finding.remark)),
    finding.key === selected && createDetails(finding));

  const formatSummary = (finding) => SUMMARY_FIELDS.flatMap((heading) => finding.facts.filter(([name]) => name === heading)).slice(0, 2)
    .map(([name, value]) => name.replace(/^(.*?)(?: \((.*)\))?$/, (_, quantity, unit) =>
      `${quantity.toLowerCase()} ${value} ${unit ?? ""}`.trim())).join(", ");

  const createStatusButton = (finding, text, status) => createButton(
    text, () => changeFinding({ status: finding.status === status ? "open" : status }),
    { "aria-pressed": String(finding.status === status), class: status });

  const createTextInput = (name, finding, properties) => el("input", {
    value: finding[name], "data-focus": name, ...properties,
    onchange: (event) => changeFinding({ [name]: event.target.value }, finding.key),
  });

  const createDetails = (finding) => el("div", { class: "details" },
    el("div", { class: "row" },
      createStatusButton(finding, "Accept", "accepted"), createStatusButton(finding, "Reject", "rejected"),
      createButton("Redraw", redrawFinding),
      (finding.remark !== "open" || finding.note) && createButton("Undo", undoDecision)),
    view.job === "oddy"
      ? createCouponControls(finding, { view, changeFinding, ...page })
      : createField("Type", createTextInput("label", finding, { maxlength: 200 })),
    createField("Note", createTextInput("note", finding, { maxlength: 10000 })),
    el("dl", {}, finding.facts.map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)])));

  return [
    el("div", { class: "row spread" },
      el("h2", {}, view.job === "oddy" ? "Coupons" : "Findings"), createButton("Add", addFinding)),
    view.findings.length
      ? el("ul", { class: "findings" }, view.findings.map(createItem))
      : el("p", { class: "note" }, "None. Add one if you see something that was missed."),
    view.finding_count > view.findings.length
      && el("p", { class: "note" }, `The first ${view.findings.length} of ${view.finding_count}.`),
  ];
}
