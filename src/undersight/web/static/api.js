// Requests to the JSON API. An error response becomes an Error with the server's message.

export function buildUrl(route, query = {}) {
  const parameters = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return `/api/${route}?${new URLSearchParams(parameters)}`;
}

export async function sendRequest(route, query, options) {
  const response = await fetch(buildUrl(route, query), options).catch(() => {
    throw new Error("The server does not respond. Is `undersight serve` still running?");
  });
  if (response.ok) return response;
  const error = await response.json().catch(() => ({}));
  throw new Error(error.detail ?? `The server failed (${response.status}).`);
}

export const getJson = async (route, query) => (await sendRequest(route, query)).json();

export async function sendJson(method, route, query, body) {
  const headers = { "Content-Type": "application/json" };
  return (await sendRequest(route, query, { method, headers, body: JSON.stringify(body) })).json();
}

/** Save a route's response. A plain link would show an error as a failed download. */
export async function downloadFile(route, query) {
  const response = await sendRequest(route, query);
  const disposition = response.headers.get("Content-Disposition");
  const encoded = disposition.match(/filename\*=utf-8''(.*)/i);
  const link = document.createElement("a");
  link.download = encoded ? decodeURIComponent(encoded[1]) : disposition.match(/"(.*)"/)[1];
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

export const buildResultLink = (result) => `#${new URLSearchParams({ result })}`;
