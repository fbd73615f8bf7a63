// Drawing on canvases. A `view` is the {start, end} of the samples that span one from side to side.

import { element } from "./dom.js";
import { firstPast, middleOf } from "./recording.js";

const HOT = [255, 72, 0];
const AXIS = 18;
const SEGMENTS = 18;
const MARKS = 20;
const MOST_LANES = 12;
const MOST_TRACES = 6;
const BLOCK = 64;
const LONG_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200]; // seconds
const outlines = new WeakMap();

/** Clears it, and gives it the screen's resolution. */
function fresh(canvas, height) {
  canvas.style.height = `${height}px`;
  const { clientWidth: width } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  const ink = getComputedStyle(canvas).color;
  Object.assign(context, {
    font: "12px system-ui, sans-serif",
    textAlign: "center",
    textBaseline: "middle",
    strokeStyle: ink,
  });
  return { context, width, height, ink };
}

const placing = (view, width) => (sample) => ((sample - view.start) * width) / (view.end - view.start);

function within(parts, view) {
  return parts.slice(
    firstPast(parts, ({ end }) => end > view.start),
    firstPast(parts, ({ start }) => start >= view.end),
  );
}

/** Each is at least two pixels wide, so that a lone one shows in a day's recording. */
function fillParts({ context, width }, parts, view, top, height) {
  const across = placing(view, width);
  let filledTo = -Infinity;
  for (const part of within(parts, view)) {
    const left = Math.max(Math.floor(across(part.start)), filledTo, 0);
    const right = Math.min(Math.max(across(part.end) - 1, Math.floor(across(part.start)) + 2), width);
    if (right <= left) continue;
    context.fillRect(left, top, right - left, height);
    filledTo = right;
  }
}

function drawAxis({ context, width, height, ink }, recording, view) {
  const unit = recording.rate || 1;
  const least = ((view.end - view.start) / unit) * (90 / width);
  const round = [1, 2, 5, 10]
    .map((factor) => factor * 10 ** Math.floor(Math.log10(least)))
    .find((step) => step >= least);
  const step = recording.rate ? (least > 1 && LONG_STEPS.find((each) => each >= least)) || round : Math.max(1, round);
  context.fillStyle = ink;
  for (let tick = Math.ceil(view.start / unit / step); tick * step * unit <= view.end; tick += 1) {
    const at = placing(view, width)(tick * step * unit);
    const text = recording.rate
      ? recording.timeOf(tick * step * unit, Math.max(0, Math.ceil(-Math.log10(step))))
      : (tick * step).toLocaleString("en");
    const half = context.measureText(text).width / 2;
    context.fillRect(at, height - AXIS, 1, 4);
    context.fillText(text, Math.min(Math.max(at, half), width - half), height - 7);
  }
}

/** The lowest and highest value of each block, so that a day takes no longer to draw than twenty minutes. */
function outlineOf(trace) {
  if (!outlines.has(trace)) {
    const outline = new Float32Array(2 * Math.ceil(trace.length / BLOCK));
    for (let at = 0; at < trace.length; at += BLOCK) outline.set(extremes(trace, at, at + BLOCK), (2 * at) / BLOCK);
    outlines.set(trace, outline);
  }
  return outlines.get(trace);
}

function extremes(values, start, end) {
  let [low, high] = [Infinity, -Infinity];
  for (let at = Math.floor(start); at < end && at < values.length; at += 1) {
    if (values[at] < low) low = values[at];
    if (values[at] > high) high = values[at];
  }
  return [low, high];
}

/** From `start` to `end` of its own points. Where a pixel has several, its lowest and highest are drawn. */
function drawTrace({ context, width }, trace, start, end, top, height) {
  const perPixel = (end - start) / width;
  const points = [];
  if (perPixel < 2) {
    for (let at = Math.floor(start); at <= Math.ceil(end) && at < trace.length; at += 1)
      points.push([(at - start) / perPixel, trace[at]]);
  } else {
    const [values, scale] = perPixel > 4 * BLOCK ? [outlineOf(trace), 2 / BLOCK] : [trace, 1];
    for (let x = 0; x < width && start + x * perPixel < trace.length; x += 1) {
      const from = start + x * perPixel;
      points.push(...extremes(values, from * scale, (from + perPixel) * scale).map((value) => [x, value]));
    }
  }
  const [low, high] = extremes(
    points.map(([, value]) => value),
    0,
    Infinity,
  );
  context.beginPath();
  for (const [x, value] of points) context.lineTo(x, top + height * (high > low ? (high - value) / (high - low) : 0.5));
  context.lineJoin = "bevel";
  context.stroke();
}

/** One above another, each on its own scale. */
function drawTraces(surface, traces, start, end, top, height) {
  const each = height / Math.min(traces.length, MOST_TRACES);
  traces
    .slice(0, MOST_TRACES)
    .forEach((trace, lane) => drawTrace(surface, trace, start, end, top + lane * each + 2, each - 4));
}

/** The whole recording, with a lane for each class, so that none hides another. */
export function drawOverview(canvas, recording) {
  const lanes = Math.min(recording.groups.length, MOST_LANES);
  const surface = fresh(canvas, 10 * lanes + AXIS + 4);
  const view = { start: 0, end: recording.samples };
  recording.groups.forEach(({ parts, colour }, rank) => {
    surface.context.fillStyle = colour;
    fillParts(surface, parts, view, 3 + 10 * Math.min(rank, lanes - 1), 8);
  });
  drawAxis(surface, recording, view);
}

/** From the top: segments, each window's class, the signal, and the time. */
export function drawDetail(canvas, recording, traces, view, selected) {
  const surface = fresh(canvas, 210 + 40 * Math.min((traces?.length ?? 1) - 1, MOST_TRACES - 1));
  const { context, width, height, ink } = surface;
  const across = placing(view, width);
  const top = recording.segments.length ? SEGMENTS : 0;
  drawSegments(surface, recording, view);
  drawWindows(surface, recording, view, top);
  const [start, end] = [view.start, view.end].map((sample) => sample / recording.samplesPerPoint);
  if (traces) drawTraces(surface, traces, start, end, top + MARKS + 4, height - top - MARKS - AXIS - 6);
  drawAxis(surface, recording, view);
  if (!selected) return;
  const frame = [
    across(selected.start),
    top + 1,
    Math.max(3, across(selected.end) - across(selected.start)),
    height - top - AXIS - 2,
  ];
  Object.assign(context, { lineWidth: 2, fillStyle: ink });
  context.strokeRect(...frame);
  context.globalAlpha = 0.07;
  context.fillRect(...frame);
}

function drawSegments(surface, recording, view) {
  const { context, width, ink } = surface;
  const shown = within(recording.segments, view);
  const byColour = Map.groupBy(shown, ({ label }) => label);
  for (const [label, segments] of [...byColour].sort(([, one], [, other]) => other.length - one.length)) {
    Object.assign(context, { fillStyle: recording.colourOf(label), globalAlpha: 0.3 });
    fillParts(surface, segments, view, 0, SEGMENTS - 2);
  }
  Object.assign(context, { fillStyle: ink, globalAlpha: 1 });
  const across = placing(view, width);
  for (const { start, end, label } of shown) {
    const [left, right] = [Math.max(0, across(start)), Math.min(width, across(end))];
    if (right - left > 16 && right - left > context.measureText(label).width + 8)
      context.fillText(label, (left + right) / 2, SEGMENTS / 2);
  }
}

/** Every window has its colour, the rarest on top. All have their label too, or none: one without would be misread. */
function drawWindows(surface, recording, view, top) {
  const { context, width, ink } = surface;
  const across = placing(view, width);
  for (const { parts, colour } of recording.classes) {
    context.fillStyle = colour;
    fillParts(surface, parts, view, top + MARKS - 5, 5);
  }
  const shown = within(recording.windows, view);
  if (shown.length > width / 10) return;
  const texts = shown.map((window) => (window.unreadable ? "?" : (window.labels ?? [window.label]).join(", ")));
  const places = shown.map((window) => across(middleOf(window)));
  const halves = texts.map((text) => context.measureText(text).width / 2 + 1);
  if (places.some((place, at) => at && place - halves[at] < places[at - 1] + halves[at - 1])) return;
  context.fillStyle = ink;
  texts.forEach((text, at) => context.fillText(text, places[at], top + 8));
}

/** A picture's pixels are the canvas's background, so that they need no waiting for. */
export function drawInput(canvas, { input, heat }) {
  const isPicture = typeof input === "string";
  canvas.style.cssText = isPicture ? `background-image: url("${input}")` : "";
  if (isPicture) {
    Object.assign(canvas, { width: heat[0].length, height: heat.length });
  } else {
    const surface = fresh(canvas, 130 + 20 * Math.min(input.length, MOST_TRACES));
    drawTraces(surface, input, 0, input[0].length - 1, 2, surface.height - 4);
  }
}

/** Over what the canvas has. A signal's heat is one row, which is thinned to the canvas's width. */
export function drawHeat(canvas, heat) {
  const rows = Array.isArray(heat[0])
    ? heat
    : [Array.from({ length: canvas.width }, (_, x) => heat[Math.floor((x * heat.length) / canvas.width)])];
  const pixels = new ImageData(canvas.width, rows.length);
  rows.flat().forEach((level, at) => pixels.data.set([...HOT, level * 170], 4 * at));
  const layer = element("canvas", { width: pixels.width, height: pixels.height });
  layer.getContext("2d").putImageData(pixels, 0, 0);
  const context = canvas.getContext("2d");
  context.resetTransform();
  context.drawImage(layer, 0, 0, canvas.width, canvas.height);
}
