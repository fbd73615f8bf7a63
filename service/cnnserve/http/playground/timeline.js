// A long signal: its overview, the part in view, the key, and the selection.

import { byId, element, on, say, whenChanged } from "./dom.js";
import { drawDetail, drawOverview } from "./plots.js";
import { firstPast, middleOf } from "./recording.js";
import { select, state } from "./state.js";
import { counted, explained, named, percent } from "./words.js";

const WINDOWS_IN_VIEW = 12;
const LEAST_SAMPLES_IN_VIEW = 16;
const LEAST_DRAG = 4; // pixels. Less is a click

let view = null;
let frame = 0;

export function showTimeline({ recording, samples, selected }, appearance) {
  byId("timeline").hidden = !recording;
  showRecording(recording);
  if (!recording) return;
  showOverview(recording, appearance);
  showSelection(recording, selected);
  showSamples(samples, appearance);
}

const showRecording = whenChanged((recording) => {
  view = null;
  if (!recording) return;
  const rate = recording.rate ? `, read at ${Number(recording.rate.toPrecision(4))} Hz` : "";
  const length = recording.rate
    ? recording.timeOf(recording.samples, recording.samples < 10 * recording.rate ? 2 : 0)
    : counted(recording.samples, "sample");
  say("length", `${counted(recording.windows.length, recording.noun)} in ${length}${rate}.`);
  say("window-name", `Go to ${recording.noun}`);
  byId("counts").replaceChildren(...recording.groups.map(keyEntry));
});

const showOverview = whenChanged((recording) => drawOverview(byId("overview"), recording));

const showSamples = whenChanged(({ waiting, error }) => {
  say("samples-status", waiting ? "Loading the signal…" : error && `The signal cannot be drawn. ${explained(error)}`);
  if (view) look(view.start, view.end - view.start);
});

const showSelection = whenChanged((recording, part) => {
  say("window-problem", "");
  byId("window").value = part?.number === undefined ? "" : part.number + 1;
  say(
    "selection",
    part && (part.number === undefined ? describeStretch(recording, part) : describeWindow(recording, part)),
  );
  if (!part) return;
  // A selection is brought near enough to see, with its neighbours.
  const { windows } = recording;
  const step = (middleOf(windows.at(-1)) - middleOf(windows[0])) / Math.max(1, windows.length - 1);
  const near = Math.max(WINDOWS_IN_VIEW * step, 1.5 * (part.end - part.start));
  const span = view ? view.end - view.start : Infinity;
  const isClear = view && span <= 4 * near;
  if (isClear && part.start >= view.start && part.end <= view.end) look(view.start, span);
  else centre(middleOf(part), isClear ? Math.max(span, part.end - part.start) : near);
});

function keyEntry({ name, count, colour, parts }) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = colour;
  const stepper = (text, way, forward) => {
    const title = `${way}: ${name}`;
    return element(
      "button",
      { type: "button", title, ariaLabel: title, onclick: () => select(neighbourIn(parts, forward)) },
      text,
    );
  };
  return element(
    "li",
    {},
    swatch,
    element("span", {}, `${name}: ${count}`),
    stepper("‹", "Previous", false),
    stepper("›", "Next", true),
  );
}

/** From the selection, and round again past either end. */
function neighbourIn(parts, forward) {
  const from = middleOf(state.selected);
  if (forward) return parts[firstPast(parts, (part) => middleOf(part) > from)] ?? parts[0];
  return parts.at(firstPast(parts, (part) => middleOf(part) >= from) - 1);
}

function labelsOf(window) {
  if (window.unreadable) return "unreadable";
  return (window.labels ?? [window.label]).map(named).join(", ") || "no label";
}

function describeWindow(recording, window) {
  const noun = recording.noun[0].toUpperCase() + recording.noun.slice(1);
  const place = recording.hasBeats ? `at ${recording.timeOf(window.peak)}` : spanOf(recording, window);
  const sureness =
    window.unreadable || window.labels?.length === 0
      ? ""
      : ` at ${window.labels?.length > 1 ? "up to " : ""}${percent(window.probability)}`;
  const neighbour = (side, step, way) => {
    const other = recording.windows[window.number + step];
    const gap = other && recording.hasBeats ? `, ${recording.timeOf(Math.abs(other.peak - window.peak))} ${way}` : "";
    return other ? ` ${side} it: ${labelsOf(other)}${gap}.` : "";
  };
  const doubt = window.unfamiliar ? ", but unlike what the model learned from" : "";
  return `${noun} ${(window.number + 1).toLocaleString("en")}, ${place}: ${labelsOf(window)}${sureness}${doubt}.${neighbour("Before", -1, "earlier")}${neighbour("After", 1, "later")}`;
}

function describeStretch(recording, { label, probability, unfamiliar, ...span }) {
  const what =
    probability === null
      ? label
      : unfamiliar
        ? "unlike what the model learned from"
        : `${named(label)} at ${percent(probability)} on average`;
  return `The stretch ${spanOf(recording, span)}: ${what}.`;
}

const spanOf = (recording, { start, end }) => `from ${recording.timeOf(start)} to ${recording.timeOf(end)}`;

/** Puts `span` samples from `start` in view, as far as the recording allows. It is drawn once a frame at most. */
function look(start, span) {
  const { recording } = state;
  const length = Math.min(Math.max(span, LEAST_SAMPLES_IN_VIEW), recording.samples);
  const first = Math.min(Math.max(start, 0), recording.samples - length);
  view = { start: first, end: first + length };
  Object.assign(byId("in-view").style, {
    left: percent(first / recording.samples),
    width: percent(length / recording.samples),
  });
  byId("detail").ariaLabel =
    `The signal ${spanOf(recording, view)}. Arrows choose a ${recording.noun}; plus and minus zoom.`;
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(
    () => view && drawDetail(byId("detail"), recording, state.samples.value, view, state.selected),
  );
}

const centre = (sample, span) => look(sample - span / 2, span);
const shareAcross = ({ clientX, currentTarget }) =>
  (clientX - currentTarget.getBoundingClientRect().left) / currentTarget.clientWidth;

/** The sample at `share` of the way across stays where it is: by default the selection, if that is in view. */
function zoom(factor, share) {
  const span = view.end - view.start;
  const ofSelection = (middleOf(state.selected) - view.start) / span;
  const pivot = share ?? (ofSelection >= 0 && ofSelection <= 1 ? ofSelection : 0.5);
  const zoomed = Math.max(span * factor, LEAST_SAMPLES_IN_VIEW);
  look(view.start + pivot * (span - zoomed), zoomed);
}

/** Calls `onDrag` with where the pointer is and where it went down, as shares of the width. */
function draggable(canvas, onDrag, onClick) {
  let down = null;
  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    down = { share: shareAcross(event), x: event.clientX, view, moved: false };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (!down || !view) return;
    down.moved ||= Math.abs(event.clientX - down.x) > LEAST_DRAG;
    if (down.moved) onDrag(shareAcross(event), down);
  });
  canvas.addEventListener("pointerup", (event) => down && view && !down.moved && onClick(shareAcross(event)));
  canvas.addEventListener("lostpointercapture", () => (down = null));
}

const jump = (share) => centre(share * state.recording.samples, view.end - view.start);
draggable(byId("overview"), jump, jump);
draggable(
  byId("detail"),
  (share, { share: from, view: { start, end } }) => look(start + (from - share) * (end - start), end - start),
  (share) => select(state.recording.windowNear(view.start + share * (view.end - view.start))),
);
on(byId("detail"), "wheel", (event) => {
  const span = view.end - view.start;
  if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) look(view.start + (span * event.deltaX) / 1000, span);
  else zoom(2 ** (Math.max(-200, Math.min(event.deltaY, 200)) / 250), shareAcross(event));
});
byId("detail").addEventListener("keydown", (event) => {
  const step = (forward) => () => select(neighbourIn(state.recording.windows, forward));
  const act = { ArrowLeft: step(false), ArrowRight: step(true), "+": () => zoom(0.5), "-": () => zoom(2) }[event.key];
  if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  act();
});
on(byId("zoom-in"), "click", () => zoom(1 / 3));
on(byId("zoom-out"), "click", () => zoom(3));
on(byId("zoom-all"), "click", () => look(0, Infinity));
on(byId("window"), "change", ({ target }) => {
  const { windows, noun } = state.recording;
  const wanted = windows[Number(target.value) - 1];
  if (wanted) select(wanted);
  else say("window-problem", `Choose a ${noun} from 1 to ${windows.length.toLocaleString("en")}.`);
});
