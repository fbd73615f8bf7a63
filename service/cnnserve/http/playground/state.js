// The one record of what the page shows, and all that can change it. Views only read it.

import { asChannels, asJson, modelPath, request } from "./api.js";
import { Recording } from "./recording.js";

const SETTLING_MS = 150; // before an explanation is asked for, since the pen or the selection may move on
const LONGEST_WAIT_FOR_A_STROKE_MS = 1000;

// Each request about the input is a job: {waiting, uploaded}, then {value} or {error}.
const NOTHING = { input: null, answer: {}, samples: {}, why: {}, recording: null, selected: null };

export const state = {
  key: "",
  models: null,
  listingError: null,
  preferred: null, // the name of the model to start with
  model: null,
  ...NOTHING, // `input` is {file, origin, options, columns}, and its origin is "file", "pasted" or "drawn"
};

const controllers = {};
const pause = (ms) => new Promise((done) => setTimeout(done, ms));
const areEqual = (one, other) => JSON.stringify(one) === JSON.stringify(other);
let render = () => {};
let isListing = false;
let undrawn = null; // gives the drawing, while it has strokes that are not yet sent
let isFollowingPen = false;

export function watch(view) {
  render = view;
}

function update(changes) {
  render(Object.assign(state, changes));
}

export async function useKey(key) {
  state.key = key.trim();
  await listModels();
  if (state.answer.error) retry();
}

/** The input stays, and is classified again if its model has been replaced. */
export async function listModels() {
  if (isListing) return;
  const { key } = state;
  isListing = true;
  const { models, error } = await request("v1/models", { key })
    .then(asJson)
    .catch((error) => ({ error }));
  isListing = false;
  if (key !== state.key) return listModels();
  if (error) return update({ listingError: Object.assign(error, { key }) });
  update({ listingError: null, models: areEqual(models, state.models) ? state.models : models });
  const called = (name) => models.find((each) => each.name === name);
  const model = called(state.model?.name) ?? called(state.preferred) ?? models.find(takesDrawings) ?? models[0] ?? null;
  if (areEqual(model, state.model)) return;
  const takesTheSame = model?.name === state.model?.name && model.card?.input.kind === state.model.card?.input.kind;
  state.model = model;
  takeInput(takesTheSame ? state.input : null);
}

export const takesDrawings = (model) => model?.card?.input.framing === "ink";

export function chooseModel(name) {
  state.model = state.models.find((each) => each.name === name);
  takeInput(null);
}

export function takeFile(file, origin) {
  if (file && state.model?.card) takeInput({ file, origin, options: {} });
}

export const setOptions = (options) => takeInput({ ...state.input, options });
export const retry = () => takeInput(state.input);
export const clear = () => takeInput(null);

/** One request at a time, and the strokes made meanwhile go next, so that the answer keeps up with the pen. */
export async function takeDrawing(drawing) {
  undrawn = drawing;
  if (isFollowingPen) return;
  isFollowingPen = true;
  while (undrawn) {
    const answered = takeInput({ file: undrawn(), origin: "drawn", options: {} });
    await Promise.race([answered, pause(LONGEST_WAIT_FOR_A_STROKE_MS)]);
  }
  isFollowingPen = false;
}

/** `part` is one of the recording's windows, or a stretch of it that has none. */
export function select(part) {
  controllers.why?.abort();
  update({ selected: part, why: {} });
  if (part.number !== undefined) explain();
}

export const explanationAsPng = () =>
  request(explainPath({ window: state.selected?.number, format: "png" }), { key: state.key, file: state.input.file });

export const predictPath = ({ model, input }) => modelPath(model.name, "predict", input.options);

/** Of the version that answered, which need not be the usual one. */
const explainPath = (options) =>
  modelPath(state.model.name, "explain", { ...state.input.options, ...options, version: state.answer.value.version });

/** Nothing of the input before stays, and none of its requests can still land. A drawing's last answer stays, dimmed. */
async function takeInput(input) {
  for (const controller of Object.values(controllers)) controller.abort();
  const goesOn = input?.origin === "drawn" && state.input?.origin === "drawn";
  const dimmed = goesOn && {
    answer: { waiting: true, value: state.answer.value },
    why: { waiting: true, value: state.why.value },
  };
  undrawn = null;
  update({ ...NOTHING, ...dimmed, input });
  if (!input) return;

  const answer = await run("answer", predictPath(state), firstResult);
  if (answer?.error?.columns) update({ input: { ...input, columns: answer.error.columns } });
  if (answer?.error) update({ why: {} });
  if (!answer?.value) return;
  if (!answer.value.windows) return void explain();
  const recording = new Recording(answer.value, state.model.card, Number(input.options.sample_rate));
  update({ recording });
  run("samples", explainPath({ format: "npy" }), asChannels);
  select(recording.mostTelling);
}

export const explain = () => run("why", explainPath({ window: state.selected?.number }), firstResult, SETTLING_MS);

function firstResult(bytes) {
  const { version, results } = asJson(bytes);
  if (results.length > 1) throw new Error(`this file holds ${results.length} inputs, and the page shows one at a time`);
  return { ...results[0], version };
}

/** Sends the input, and keeps the job of that name up to date. Gives its outcome, unless it was called off. */
async function run(name, path, read, delay = 0) {
  const { signal } = (controllers[name] = new AbortController());
  const report = (job) => signal.aborted || update({ [name]: job });
  const onUpload = (uploaded) => report({ waiting: true, uploaded, value: state[name].value });
  const sending = { key: state.key, file: state.input.file, signal, onUpload };
  onUpload(0);
  if (delay) await pause(delay);
  const outcome = await request(path, sending)
    .then((bytes) => ({ value: read(bytes) }))
    .catch((error) => ({ error }));
  report(outcome);
  return signal.aborted ? null : outcome;
}
