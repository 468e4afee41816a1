// The API's description as a page, with a form to try each route.

import { createButton, createField, createTable, el, replaceChildren, withErrorAlert } from "./dom.js";

function formatType(schema) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.map(formatType).join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.prefixItems) return `[${schema.prefixItems.map(formatType).join(", ")}]`;
  return schema.type === "array" ? `list of ${formatType(schema.items ?? {})}` : schema.type ?? "any";
}

function createOperation(route, method, { description, parameters = [], requestBody, responses }) {
  const inputs = parameters.map((parameter) => el("input", { placeholder: formatType(parameter.schema), title: parameter.description }));
  const requestSchema = requestBody?.content["application/json"].schema;
  const responseSchema = Object.values(responses)[0].content?.["application/json"]?.schema;
  const body = (requestSchema || method === "put") && el("textarea", { rows: 3 }, requestSchema && "{}");
  const output = el("pre");

  async function sendTestRequest() {
    const url = new URL(route, location);
    parameters.forEach(({ name, in: parameterLocation }, k) => {
      const { value } = inputs[k];
      if (parameterLocation === "path") url.pathname = route.replace(`{${name}}`, encodeURIComponent(value));
      else if (value) url.searchParams.set(name, value);
    });
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method: method.toUpperCase(), headers, body: body ? body.value : null });
    const type = response.headers.get("Content-Type");
    const content = type.includes("json") ? JSON.stringify(await response.json(), null, 2) : type;
    output.textContent = `${response.status} ${response.statusText}\n${content.slice(0, 20000)}`;
  }

  return el("details", { class: "card route" },
    el("summary", {}, el("code", {}, `${method.toUpperCase()} ${route}`), " ", el("span", { class: "note" }, description)),
    el("div", { class: "row" }, parameters.map((parameter, k) => createField(parameter.name + (parameter.required ? " *" : ""), inputs[k]))),
    body && createField(`Body: ${requestSchema ? formatType(requestSchema) : "the file"}`, body),
    el("div", { class: "row" }, createButton("Send", sendTestRequest), el("span", { class: "note" }, `Returns ${responseSchema ? formatType(responseSchema) : "a file"}`)),
    output);
}

withErrorAlert(async () => {
  const { info, paths, components } = await (await fetch("/openapi.json")).json();
  const routes = Object.entries(paths).flatMap(([route, methods]) =>
    Object.entries(methods).map(([method, details]) => [route, method, details]));
  replaceChildren(document.querySelector("main"),
    el("h1", {}, `${info.title} ${info.version}: JSON API`),
    el("p", { class: "note" }, "Paths are relative to the served directory. An error is JSON with a message in “detail”. Where a token is needed, send “Authorization: Bearer TOKEN”."),
    [...Map.groupBy(routes, (entry) => entry[2].tags[0])].map(([tag, members]) =>
      [el("h2", {}, tag), members.map((entry) => createOperation(...entry))]),
    el("h2", {}, "Types"),
    Object.entries(components.schemas).map(([name, { description, properties = {} }]) =>
      el("details", { class: "card route" },
        el("summary", {}, el("code", {}, name), " ", el("span", { class: "note" }, description?.replaceAll("``", ""))),
        createTable({ headings: ["Field", "Type"], rows: Object.entries(properties).map(([key, type]) => [key, formatType(type)]) }))));
})();
