// What is asked: the key, the model and its card, and the input with its options.

import { byId, element, say, whenChanged } from "./dom.js";
import { takesDrawings } from "./state.js";
import { counted } from "./words.js";

export function showSetup({ listingError, models, model, input }) {
  showKeyForm(listingError?.code === "unauthorized", listingError?.key);
  showModels(models, model);
  showCard(model);
  showInput(model, input?.file, input?.origin);
  showOptions(model, input?.file, input?.columns);
}

const showKeyForm = whenChanged((isNeeded, key) => {
  byId("key-form").hidden = !isNeeded;
  byId("main").hidden = byId("model-choice").hidden = isNeeded;
  say(
    "key-prompt",
    key ? "That key is wrong. Try another." : "This server needs an API key. Whoever runs it can give you one.",
  );
  if (isNeeded) byId("key").select();
});

const showModels = whenChanged((models, model) => {
  byId("model").replaceChildren(
    ...(models ?? []).map(({ name }) => element("option", { value: name, selected: name === model?.name }, name)),
  );
});

function describeInput(input) {
  if (input.kind === "image")
    return `${input.channels === 1 ? "grey" : "colour"} image, ${input.width}×${input.height}`;
  if (input.kind === "beats") return `single-lead ECG, ${input.min_seconds} s or more, with its sample rate`;
  const channels = input.channel_names?.join(", ") ?? counted(input.channels, "channel");
  return `${channels}, in windows of ${counted(input.length, "sample")}${input.sample_rate ? ` at ${input.sample_rate} Hz` : ""}`;
}

const showCard = whenChanged((model) => {
  const card = model?.card;
  const quality = card?.quality;
  const facts = {
    Input: card && describeInput(card.input),
    Labels:
      card && card.labels.slice(0, 12).join(", ") + (card.labels.length > 12 ? ` … ${card.labels.length} in all` : ""),
    Accuracy:
      quality && `${(quality.accuracy * 100).toFixed(2)}% on ${counted(quality.count, `${quality.split} example`)}`,
    Serving: model && `version ${model.version}, ${model.precision} on ${model.device.toUpperCase()}`,
    Data: card?.provenance.credit ?? card?.provenance.dataset,
  };
  say("description", model && (card?.description ?? "This model has no card."));
  const known = Object.entries(facts).filter(([, value]) => value);
  byId("card").replaceChildren(
    ...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
});

const showInput = whenChanged((model, file, origin) => {
  const wanted = model?.card?.input.kind === "image" ? "an image" : "a signal (CSV, NPY or sound)";
  byId("drawing").hidden = !takesDrawings(model);
  byId("drop").hidden = !model?.card;
  say("drop-text", file && origin !== "drawn" ? file.name : `Drop, paste or choose ${wanted}`);
});

let fileWithOptions = null;

/** Options belong to one file, so they are offered once there is one, and start empty for the next. */
const showOptions = whenChanged((model, file, columns) => {
  const spec = model?.card?.input;
  const form = byId("signal-options");
  form.hidden = !file || spec.kind === "image";
  if (file !== fileWithOptions) form.reset();
  fileWithOptions = file;
  if (form.hidden) return;
  form.elements.sample_rate.parentElement.hidden = !spec.sample_rate;
  form.elements.hop.parentElement.hidden = spec.kind !== "signal";
  const channels =
    spec.channel_names ??
    Array.from({ length: spec.channels ?? 1 }, (_, at) => (spec.channels > 1 ? `channel ${at + 1}` : ""));
  byId("columns").replaceChildren(...(columns ? channels.map((channel) => columnChoice(channel, columns)) : []));
});

function columnChoice(channel, columns) {
  const choices = columns.map(({ number, name }) =>
    element("option", { value: number }, name || `column ${number + 1}`),
  );
  const list = element(
    "select",
    { name: "column", required: true },
    element("option", { value: "" }, "Choose…"),
    ...choices,
  );
  return element("label", {}, channel ? `Column for ${channel}` : "Column", list);
}
