// Dropped and chosen files go to the server one at a time, as streams.

import { buildUrl } from "./api.js";
import { createProgressRow } from "./jobs.js";

const isHidden = (name) => name.split("/").some((part) => part.startsWith("."));

export const listSelectedFiles = (input) =>
  [...input.files].map((file) => ({ file, name: file.webkitRelativePath || file.name }));

/** The files of a drop, with those inside its directories. */
export async function listDroppedFiles(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry());
  if (!entries.every(Boolean)) return listSelectedFiles(transfer);
  const files = [];
  while (entries.length) {
    const entry = entries.shift();
    if (entry.isFile) {
      const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
      files.push({ file, name: entry.fullPath.slice(1) });
      continue;
    }
    const reader = entry.createReader();
    const readBatch = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    for (let batch = await readBatch(); batch.length; batch = await readBatch()) entries.push(...batch);
  }
  return files;
}

/** Upload, and return the paths of the files and of the top-level directories; none if cancelled. */
export async function uploadFiles(files, limit) {
  files = files.filter(({ name }) => !isHidden(name));
  if (!files.length) throw new Error("The selection has no files.");
  const oversizedFile = files.find(({ file }) => file.size > limit);
  if (oversizedFile) {
    throw new Error(`${oversizedFile.name} is larger than ${limit / 1e9} GB; put it in the served directory.`);
  }
  const drop = `${new Date().toISOString().slice(0, 10)}-${Math.random().toString(36).slice(2, 8)}`;
  const total = files.reduce((sum, { file }) => sum + file.size, 1);
  const paths = new Set();
  let sent = 0, current;
  const row = createProgressRow("Uploading", () => current.abort());
  try {
    for (const { file, name } of files) {
      const isInDirectory = name.includes("/");
      current = new XMLHttpRequest(); // fetch cannot report an upload's progress
      current.upload.onprogress = (event) => row.showProgress(name, (sent + event.loaded) / total);
      const path = await putFile(current, buildUrl("uploads", { name, drop: isInDirectory ? drop : null }), file);
      if (path === null) return [];
      paths.add(isInDirectory ? path.split("/").slice(0, 3).join("/") : path);
      sent += file.size;
    }
  } finally {
    row.remove();
  }
  return [...paths];
}

const putFile = (request, url, file) => new Promise((resolve, reject) => {
  request.open("PUT", url);
  request.responseType = "json";
  request.onabort = () => resolve(null);
  request.onerror = () => reject(new Error(`The upload of ${file.name} was interrupted.`));
  request.onload = () => request.status < 300
    ? resolve(request.response.path)
    : reject(new Error(request.response?.detail ?? `The upload of ${file.name} failed.`));
  request.send(file);
});
