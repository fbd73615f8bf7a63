// Joins the page's events to the state, and the state to the views.

import { showAnswer } from "./answer.js";
import { showCommand } from "./command.js";
import { byId, element, on, say, whenChanged } from "./dom.js";
import { drawingPad } from "./pad.js";
import { showSetup } from "./setup.js";
import {
  chooseModel,
  clear,
  explain,
  explanationAsPng,
  listModels,
  retry,
  setOptions,
  state,
  takeDrawing,
  takeFile,
  useKey,
  watch,
} from "./state.js";
import { showTimeline } from "./timeline.js";
import { explained } from "./words.js";

const LISTING_MS = 4000;
const dark = matchMedia("(prefers-color-scheme: dark)");
const wipePad = drawingPad(byId("pad"), takeDrawing);
const showPad = whenChanged((isDrawn) => isDrawn || wipePad());

function render() {
  const appearance = `${dark.matches} ${byId("main").clientWidth} ${devicePixelRatio}`; // canvases do not follow it by themselves
  showSetup(state);
  showPad(state.input?.origin === "drawn");
  showAnswer(state, appearance);
  showTimeline(state, appearance);
  showCommand(state);
}

watch(render);
dark.addEventListener("change", render);
new ResizeObserver(() => requestAnimationFrame(render)).observe(byId("main"));

on(byId("model"), "change", ({ target }) => {
  history.replaceState(null, "", `#${new URLSearchParams({ model: target.value })}`);
  chooseModel(target.value);
});
on(byId("key-form"), "submit", () => useKey(byId("key").value));
on(byId("clear"), "click", clear);
on(byId("again"), "click", retry);
on(byId("why-again"), "click", explain);
on(byId("signal-options"), "submit", ({ target }) => {
  const fields = new FormData(target);
  setOptions({ ...Object.fromEntries(fields), column: fields.getAll("column").join(",") });
});
on(byId("columns"), "change", () => byId("signal-options").checkValidity() && byId("signal-options").requestSubmit());
on(byId("save"), "click", () =>
  explanationAsPng().then(save, (error) => say("why-status", `Not saved. ${explained(error)}`)),
);

on(byId("file"), "change", ({ target }) => {
  takeFile(target.files[0], "file");
  target.value = ""; // so that choosing the same file again counts
});
on(document, "dragover", () => document.body.classList.add("dragging"));
on(document, "dragleave", () => document.body.classList.remove("dragging"));
on(document, "drop", ({ dataTransfer }) => {
  document.body.classList.remove("dragging");
  takeFile(dataTransfer.files[0], "file");
});
document.addEventListener("paste", ({ clipboardData }) => takeFile(clipboardData.files[0], "pasted"));

function save(bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "image/png" }));
  element("a", { href, download: "explanation.png" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

state.preferred = new URLSearchParams(location.hash.slice(1)).get("model");
listModels();
// A key that is missing is not tried again and again, since the server logs each refusal.
setInterval(() => document.hidden || state.listingError?.code === "unauthorized" || listModels(), LISTING_MS);
