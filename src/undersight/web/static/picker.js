// A dialog that browses the served directory.

import { getJson, buildResultLink } from "./api.js";
import { createButton, el, replaceChildren } from "./dom.js";

const formatSize = (bytes) => bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB`
  : bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;

/** Resolves to the selected path, or to null. With `allowsDirectories`, a directory may be selected too. */
export function pickPath(title, rootName, allowsDirectories) {
  const dialog = el("dialog", { "aria-label": title });
  let selectedPath = null;
  const selectPath = (path) => {
    selectedPath = path;
    dialog.close();
  };

  const createRow = (entry) => el("li", {},
    entry.is_folder
      ? createButton(`${entry.name}/`, () => showDirectory(entry.path), { class: "plain" })
      : createButton(entry.name, () => selectPath(entry.path), { class: "plain" }),
    entry.is_result && el("a", { href: buildResultLink(entry.path), onclick: () => selectPath(null) }, "Review"),
    !entry.is_folder && el("span", { class: "note" }, formatSize(entry.size)));

  async function showDirectory(path) {
    const { entries, total } = await getJson("files", { path });
    const parts = path.split("/").filter(Boolean);
    const trail = [rootName || "/", ...parts].map((name, depth) =>
      createButton(name, () => showDirectory(parts.slice(0, depth).join("/")), { class: "plain" }));
    replaceChildren(dialog,
      el("h2", {}, title),
      el("div", { class: "trail" }, trail),
      el("ul", { class: "files" }, entries.map(createRow), !total && el("li", { class: "note" }, "Empty")),
      total > entries.length && el("p", { class: "note" }, `The first ${entries.length} of ${total}.`),
      el("div", { class: "row" },
        allowsDirectories && path && createButton("Use this folder", () => selectPath(path), { class: "primary" }),
        createButton("Cancel", () => selectPath(null))));
    (dialog.querySelector(".files button") ?? dialog.querySelector("button")).focus();
  }

  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve, reject) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(selectedPath);
    });
    showDirectory("").catch((error) => {
      reject(error);
      dialog.close();
    });
  });
}
