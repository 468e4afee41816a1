// Elements are built from values and never from markup, so users' text stays text.

function configureNode(node, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), withErrorAlert(value));
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  return replaceChildren(node, children);
}

export const el = (tag, properties = {}, ...children) =>
  configureNode(document.createElement(tag), properties, children);

export const svg = (tag, properties = {}, ...children) =>
  configureNode(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

/** Replace a node's children. The focus stays on the control with the same data-focus. */
export function replaceChildren(node, ...children) {
  const focused = node.contains(document.activeElement) && document.activeElement.dataset.focus;
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (focused) node.querySelector(`[data-focus="${CSS.escape(focused)}"]`)?.focus();
  return node;
}

export const createButton = (text, onclick, properties = {}) =>
  el("button", { type: "button", onclick, "data-focus": text, ...properties }, text);

export const createField = (text, control) => el("label", { class: "field" }, el("span", {}, text), control);

export function createSelect(choices, selectedValue, properties = {}) {
  const options = choices.map(([value, text]) =>
    el("option", { value, selected: value === selectedValue }, text));
  return el("select", properties, options);
}

export const createTable = ({ headings, numeric = [], rows }) =>
  el("div", { class: "scroll" }, el("table", {},
    [headings, ...rows].map((row, line) => el("tr", {}, row.map((cell, column) =>
      el(line ? "td" : "th", { class: numeric[column] && "number" }, cell))))));

export const formatNumber = (value) => String(Number(Number(value).toPrecision(4)));

export function showMessage(message, kind = "error") {
  const alert = document.getElementById("alert");
  alert.className = kind;
  alert.hidden = !message;
  replaceChildren(alert, el("span", {}, message), createButton("Close", () => showMessage("")));
}

/** A handler whose failure is shown on the page. */
export const withErrorAlert = (handler) => async (...values) => {
  try {
    return await handler(...values);
  } catch (error) {
    showMessage(error.message);
  }
};
