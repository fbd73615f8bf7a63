// Addresses are relative to the page, so that it works behind a path prefix.

let apiKey = "";

export function useKey(key) {
  apiKey = key.trim();
}

export async function request(path, body) {
  const headers = apiKey ? { "X-API-Key": apiKey } : {};
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ error: `${response.status} ${response.statusText}` }));
  throw Object.assign(new Error(problem.error), { code: problem.code });
}

export function modelPath(name, action, options) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value !== "")).toString();
  return `v1/models/${encodeURIComponent(name)}/${action}${query && `?${query}`}`;
}

const shellQuoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

export function curlCommand(path, fileName) {
  const key = apiKey ? ' -H "X-API-Key: $CNNSERVE_API_KEY"' : "";
  return `curl${key} --data-binary ${shellQuoted(`@${fileName}`)} ${shellQuoted(new URL(path, document.baseURI).href)}`;
}
