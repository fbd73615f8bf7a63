// The same request as a line for a shell.

import { byId, element, on, whenChanged } from "./dom.js";
import { predictPath, state } from "./state.js";

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;

export function showCommand({ input, answer, key }) {
  show(answer.waiting ? null : input, key);
  byId("command").hidden = !input;
}

/** A picture that was drawn or pasted is on no disk, so the line carries it. */
const show = whenChanged(async (input, key) => {
  Object.assign(byId("copy"), { textContent: "Copy", disabled: true });
  byId("curl").replaceChildren("…");
  if (!input) return;
  const header = key ? ' -H "X-API-Key: $CNNSERVE_API_KEY"' : "";
  const address = quoted(new URL(predictPath(state), document.baseURI).href);
  const curl = (source) => `curl${header} --data-binary ${source} ${address}`;
  if (input.origin === "file") {
    byId("curl").replaceChildren(curl(quoted(`@./${input.file.name}`)));
  } else {
    const content = element("span", { className: "cut-short" }, await inBase64(input.file));
    if (input !== state.input) return;
    byId("curl").replaceChildren("echo ", content, ` | base64 -d | ${curl("@-")}`);
  }
  byId("copy").disabled = false;
});

function inBase64(file) {
  return new Promise((done) => {
    const reader = Object.assign(new FileReader(), { onload: () => done(reader.result.split(",").at(-1)) });
    reader.readAsDataURL(file);
  });
}

// `navigator.clipboard` is missing on a page that another machine serves without HTTPS.
on(byId("copy"), "click", ({ target }) => {
  getSelection().selectAllChildren(byId("curl"));
  target.textContent = document.execCommand("copy") ? "Copied" : "Now press Ctrl+C";
});
on(byId("curl"), "copy", ({ clipboardData }) => clipboardData.setData("text/plain", byId("curl").textContent));
