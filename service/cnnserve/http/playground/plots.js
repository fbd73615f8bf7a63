import { element } from "./dom.js";

const HOT = [255, 72, 0];
const HEIGHT = 170;
const MOST_WIDTH = 30000; // browsers draw nothing on a wider canvas

const ink = () => getComputedStyle(document.body).color;
const classColour = (index, alpha) => `hsl(${215 + index * 137} 75% 52% / ${alpha})`;

function drawTraces(context, traces, top, height) {
  const { width } = context.canvas;
  const values = traces.flat();
  const low = values.reduce((a, b) => Math.min(a, b));
  const span = values.reduce((a, b) => Math.max(a, b)) - low || 1;
  Object.assign(context, { strokeStyle: ink(), lineWidth: 1.5 });
  for (const trace of traces) {
    context.beginPath();
    trace.forEach((value, at) => context.lineTo((at * width) / (trace.length - 1), top + height * (1 - (value - low) / span)));
    context.stroke();
  }
}

/** The whole signal under its windows or beats. `onPick` gets the number of a clicked one. */
export function timeline({ overview, windows }, visibleWidth, onPick) {
  const width = Math.min(MOST_WIDTH, Math.max(visibleWidth, windows.length * 56));
  const canvas = element("canvas", { width, height: HEIGHT });
  const context = Object.assign(canvas.getContext("2d"), { font: "bold 12px system-ui", textAlign: "center" });
  const across = (sample) => (sample * width) / overview.samples;
  const centres = windows.map((window) => across(window.peak ?? (window.start + window.end) / 2));
  let free = 0;
  windows.forEach((window, number) => {
    context.fillStyle = classColour(window.index, 0.2);
    context.fillRect(across(window.start), 0, Math.max(1, across(window.end - window.start) - 1), HEIGHT);
    const half = context.measureText(window.label).width / 2;
    if (centres[number] - half >= free) {
      context.fillStyle = ink();
      context.fillText(window.label, centres[number], 15);
      free = centres[number] + half + 3;
    }
  });
  drawTraces(context, overview.traces, 24, HEIGHT - 30);
  canvas.addEventListener("click", ({ offsetX }) => {
    const distances = centres.map((centre) => Math.abs(centre - offsetX));
    onPick(distances.indexOf(distances.reduce((a, b) => Math.min(a, b))));
  });
  return canvas;
}

/** The model's input: a picture, or samples by channel. With `heat`, that is laid over it. */
export async function drawInput(canvas, input, heat) {
  const context = canvas.getContext("2d");
  const isPicture = typeof input === "string";
  canvas.classList.toggle("pixels", isPicture);
  if (isPicture) {
    const picture = element("img", { src: input });
    await picture.decode();
    Object.assign(canvas, { width: picture.width, height: picture.height });
    context.drawImage(picture, 0, 0);
  } else {
    Object.assign(canvas, { width: 400, height: HEIGHT });
    drawTraces(context, input, 4, HEIGHT - 8);
  }
  if (heat) {
    const rows = isPicture ? heat : [heat];
    const colours = Uint8ClampedArray.from(rows.flat().flatMap((level) => [...HOT, level * 170]));
    context.drawImage(await createImageBitmap(new ImageData(colours, rows[0].length)), 0, 0, canvas.width, canvas.height);
  }
}
