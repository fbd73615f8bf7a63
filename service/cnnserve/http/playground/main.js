import { curlCommand, modelPath, request, useKey } from "./api.js";
import { byId, element } from "./dom.js";
import { drawingPad } from "./pad.js";
import { showAnswer, showCard, showError, showExplanation, showNoAnswer } from "./views.js";

const DRAWN = "digit.png";
let models = [];
let input = null; // gives the file to send
let chosenWindow = "";
let changes = 0;
let sending = false;

const model = () => models[byId("model").selectedIndex];
const isSignal = () => model().card && model().card.input.kind !== "image";
const options = () => (isSignal() ? Object.fromEntries(new FormData(byId("signal-options"))) : {});
const explainPath = (format) => modelPath(model().name, "explain", { ...options(), window: chosenWindow, format });

function offer(link, blob) {
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(blob);
}

/** One request at a time. Changes made meanwhile are sent next, so the answer keeps up with the pen. */
async function classify() {
  changes += 1;
  if (sending) return;
  sending = true;
  for (let sent = 0; input && sent !== changes; ) {
    sent = changes;
    try {
      await send(input, () => sent === changes);
      showError(null);
    } catch (error) {
      showError(error);
      showNoAnswer("No answer.");
    }
  }
  sending = false;
}

async function send(source, isLatest) {
  const file = await source();
  const path = modelPath(model().name, "predict", options());
  byId("curl").textContent = curlCommand(path, file.name);
  byId("command").hidden = false;
  byId("download").hidden = source !== drawing;
  if (source === drawing) offer(byId("download"), file);
  const answer = await (await request(path, file)).json();
  if (source !== input) return;
  showAnswer(answer.results[0]);
  if (!isLatest()) return;
  const explanation = await (await request(explainPath(""), file)).json();
  if (isLatest()) await showExplanation(explanation.results[0], explainWindow);
}

function explainWindow(number) {
  chosenWindow = number;
  classify();
}

const drawing = () => new Promise((done) => byId("pad").toBlob((blob) => done(new File([blob], DRAWN))));
const wipePad = drawingPad(byId("pad"), () => {
  input = drawing;
  classify();
});

function reset() {
  [input, chosenWindow] = [null, ""];
  changes += 1;
  byId("signal-options").elements.hop.disabled = model().card?.input.kind === "beats";
  wipePad();
  showError(null);
  showNoAnswer(byId("drawing").hidden ? "Choose a file to see the answer." : "Draw a digit, or choose a file.");
  byId("command").hidden = byId("timeline").hidden = true;
  byId("drop-text").textContent = `Drop, paste or choose ${isSignal() ? "a signal (CSV, NPY, WAV)" : "an image"}`;
}

function takeFile(file) {
  if (!file || !model()) return;
  reset();
  input = async () => file;
  byId("drop-text").textContent = file.name;
  classify();
}

function chooseModel() {
  byId("drawing").hidden = model().card?.input.framing !== "ink";
  byId("signal-options").hidden = !isSignal();
  byId("signal-options").reset();
  showCard(model());
  reset();
}

async function loadModels() {
  try {
    ({ models } = await (await request("v1/models")).json());
    if (!models.length) throw new Error("No model is loaded.");
    byId("model").replaceChildren(...models.map(({ name }) => element("option", {}, name)));
    byId("model").selectedIndex = Math.max(0, models.findIndex(({ card }) => card?.input.framing === "ink"));
    chooseModel();
  } catch (error) {
    showError(error);
  }
}

function on(target, name, handle) {
  target.addEventListener(name, (event) => {
    event.preventDefault();
    handle(event);
  });
}

on(byId("model"), "change", chooseModel);
on(byId("clear"), "click", reset);
on(byId("signal-options"), "submit", () => explainWindow(""));
on(byId("window"), "change", ({ target }) => explainWindow(target.value));
on(byId("file"), "change", ({ target }) => {
  takeFile(target.files[0]);
  target.value = ""; // so that choosing the same file again counts
});
on(byId("key-form"), "submit", () => {
  useKey(byId("key").value);
  loadModels();
});
on(byId("save"), "click", async () => {
  try {
    const link = element("a", { download: "explanation.png" });
    offer(link, await (await request(explainPath("png"), await input())).blob());
    link.click();
  } catch (error) {
    showError(error);
  }
});
on(document, "dragover", () => document.body.classList.add("dragging"));
on(document, "dragleave", () => document.body.classList.remove("dragging"));
on(document, "drop", ({ dataTransfer }) => {
  document.body.classList.remove("dragging");
  takeFile(dataTransfer.files[0]);
});
document.addEventListener("paste", ({ clipboardData }) => takeFile(clipboardData.files[0]));

loadModels();
