// The controls of an Oddy test: a coupon's metal and rating, its nearest references, the library.

import { buildUrl, downloadFile, sendJson } from "./api.js";
import { createButton, el, showMessage } from "./dom.js";

const METALS = { Cu: "Copper", Ag: "Silver", Pb: "Lead" };
const RATINGS = { P: "Permanent", T: "Temporary", U: "Unsuitable" };

async function addToLibrary(result, key) {
  const { added, library } = await sendJson("POST", "oddy/library", { result, key });
  showMessage(`${added} coupon${added === 1 ? "" : "s"} added to ${library}.`, "info");
}

function createCouponImage(finding, result, view) {
  const [x0, y0, x1, y1] = finding.box;
  const src = buildUrl("oddy/coupon", { result, x0, y0, x1, y1, version: view.version });
  return el("figure", {}, el("img", { src, alt: "This coupon" }), el("figcaption", {}, el("b", {}, "This one")));
}

export function createCouponControls(finding, { result, view, changeFinding, correctCoupon }) {
  const [metal, rating] = finding.label.split("-");
  const createChoiceGroup = (title, names, current, onSelect) => el("div", { class: "row", role: "group", "aria-label": title },
    Object.entries(names).map(([value, name]) =>
      createButton(name, () => onSelect(value), { "aria-pressed": String(value === current) })));
  const references = (finding.details.references ?? []).slice(0, 3);
  const createReferenceFigure = ({ id, rating, source }) => el("figure", { title: source },
    el("img", { src: buildUrl("oddy/reference", { result, id }), alt: `Reference from ${source}` }),
    el("figcaption", {}, RATINGS[rating] ?? rating));
  return [
    el("div", { class: "references" }, view.has_photo && createCouponImage(finding, result, view), references.map(createReferenceFigure)),
    !references.length && el("p", { class: "note" }, "No references yet. Rate coupons and add them to the library."),
    createChoiceGroup("Metal", METALS, metal, (value) => value !== metal && correctCoupon({ label: value })),
    createChoiceGroup("Rating", RATINGS, rating, (value) => changeFinding({ label: `${metal}-${value}`, status: "accepted" })),
    view.order && rating && finding.status === "accepted"
      && createButton("Add to the library", () => addToLibrary(result, finding.key)),
  ];
}

export const createCouponActions = ({ result, view }) => [
  createButton("Download the sheet", () => downloadFile("oddy/sheet", { result })),
  view.order && view.findings.some((finding) => finding.status === "accepted")
    && createButton("Add accepted coupons to the library", () => addToLibrary(result)),
];
