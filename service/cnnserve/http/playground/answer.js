// What came of it: the verdict or the trouble, the likeliest classes, and the reasons.

import { byId, element, say, whenChanged } from "./dom.js";
import { drawHeat, drawInput } from "./plots.js";
import { takesDrawings } from "./state.js";
import { counted, explained, named, percent } from "./words.js";

const UNFAMILIAR = "This is unlike anything that the model learned from, so do not trust the answer.";

/** Ink framing gives every class the same probability for a page with nothing on it. */
const isBlank = (model, { top }) =>
  takesDrawings(model) && top.every(({ probability }) => probability === top[0].probability);

export function showAnswer({ models, model, listingError, input, answer, recording, selected, why }, appearance) {
  const result = answer.value && !isBlank(model, answer.value) ? answer.value : null;
  showError(answer.error ?? listingError, input?.origin, Boolean(answer.error));
  say("status", answer.waiting && input.origin !== "drawn" && progressOf(answer, input));
  byId("results").ariaBusy = Boolean(answer.waiting);
  byId("answer").hidden = !result;
  showVerdict(result, recording, result || answer.waiting || answer.error ? "" : invitation(model, models, answer));
  if (result) showTop(result, recording);
  byId("explanation").hidden = !result || (selected && selected.number === undefined);
  byId("explanation").ariaBusy = Boolean(why.waiting);
  say(
    "why-status",
    why.error ? `No explanation. ${explained(why.error)}` : why.waiting && !why.value && "Working out why…",
  );
  byId("why-again").hidden = !why.error;
  showReasons(result && why.value, appearance);
}

function progressOf({ uploaded }, { file }) {
  return uploaded < 1 ? `Sending ${file.name}… ${Math.floor(100 * uploaded)}%` : `Classifying ${file.name}…`;
}

function invitation(model, models, answer) {
  if (!model) return models ? "No model is loaded yet." : "";
  if (!model.card) return "This model takes tensors on /v2 only. Give it a card with “cnnserve import” to try it here.";
  if (answer.value) return "No answer: the picture is blank.";
  return takesDrawings(model) ? "Draw a character, or choose a file." : "Choose a file to see the answer.";
}

/** It never scrolls the page from under the pen, nor for trouble that the person did not ask for. */
const showError = whenChanged((error, origin, isAboutInput) => {
  say("error", error && (error.code === "unauthorized" ? "The server did not accept the key." : explained(error)));
  byId("again").hidden =
    !isAboutInput || ["bad_input", "bad_request", "unsupported_format", "too_large"].includes(error.code);
  if (isAboutInput && origin !== "drawn") byId("headline").scrollIntoView({ block: "nearest" });
});

const showVerdict = whenChanged((result, recording, otherwise) => {
  say("doubt", result && doubtOf(result, recording));
  if (!result) return say("verdict", otherwise);
  const [headline, detail] = recording?.hasBeats ? beatsInWords(recording) : verdictInWords(result);
  byId("verdict").replaceChildren(element("strong", {}, headline), " ", detail);
  byId("verdict").hidden = false;
});

function verdictInWords({ label, labels, probability, windows, segments }) {
  const decides = (segment) => segment.stands_out && !segment.unfamiliar && segment.label === label;
  const where = !windows ? "" : segments?.some(decides) ? " where it stands out" : " on average over the signal";
  if (!labels) return [label, percent(probability) + where];
  return labels.length
    ? [labels.join(", "), counted(labels.length, "label") + where]
    : ["None", `of the labels applies${where}`];
}

/** The mean over a strip is nearly always the commonest class, which hides all that matters. */
function beatsInWords({ classes: [commonest, ...others], windows }) {
  if (!commonest) return ["Unreadable", "from end to end"];
  if (!others.length)
    return [
      `All ${commonest.name}`,
      `in ${commonest.count}${commonest.parts.length < windows.length ? " that can be read" : ""}`,
    ];
  const headline = others.map(({ name, count }) => `${name}: ${count}`).join(", ");
  return [headline, `beside ${commonest.count} of ${commonest.name}`];
}

function doubtOf({ uncertain, unfamiliar, segments }, recording) {
  if (unfamiliar) return UNFAMILIAR;
  if (!uncertain) return "";
  if (!segments?.some((segment) => segment.stands_out)) return "The model is unsure. Check this one yourself.";
  return recording?.hasBeats
    ? "It has pauses or stretches that cannot be read. Check them below."
    : "Parts of the signal differ from the rest. Check them below.";
}

const showTop = whenChanged(({ top }, recording) => {
  const rows = top.map(({ label, probability }) => {
    const bar = element("span", { className: "bar" });
    bar.style.setProperty("--share", percent(probability));
    return element("li", {}, element("span", {}, label), bar, element("span", {}, percent(probability)));
  });
  byId("top").replaceChildren(...(recording?.hasBeats ? [] : rows));
});

const figure = (caption, src) =>
  element("figure", {}, element("figcaption", {}, caption), element("img", { src, alt: caption }));

const showReasons = whenChanged((why) => {
  byId("reasons").hidden = !why;
  if (!why) return;
  byId("reasons").classList.toggle("of-picture", typeof why.input === "string");
  drawInput(byId("seen"), why);
  drawInput(byId("heat"), why);
  drawHeat(byId("heat"), why.heat);
  say("heat-caption", `Hiding the orange parts makes “${named(why.explained.label)}” less likely`);
  byId("spectrogram").replaceChildren(
    ...(why.spectrogram
      ? [figure("Its spectrogram: time runs across, pitch upwards, and louder is lighter", why.spectrogram)]
      : []),
  );
  byId("maps").replaceChildren(
    ...why.feature_maps.map(({ layer, shape, png }) => figure(`${layer}: ${shape.join("×")}`, png)),
  );
});
