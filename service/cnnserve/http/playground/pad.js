import { element } from "./dom.js";

const STEP = 14;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Drawing by mouse, finger or keyboard. `onChange` gets a function that gives the drawing. Returns one that wipes the pad. */
export function drawingPad(canvas, onChange) {
  const context = Object.assign(canvas.getContext("2d"), { lineWidth: 18, lineCap: "round" });
  const marker = element("div", { id: "pen", hidden: true });
  canvas.after(marker);
  let pen = [canvas.width / 2, canvas.height / 4];
  let down = false;

  /** At once, where `toBlob` could give it after the pad has been wiped. */
  function asFile() {
    const bytes = Uint8Array.from(atob(canvas.toDataURL().split(",")[1]), (character) => character.charCodeAt(0));
    return new File([bytes], "drawing.png");
  }

  function moveTo(point) {
    if (down) {
      context.beginPath();
      context.moveTo(...pen);
      context.lineTo(...point);
      context.stroke();
      onChange(asFile);
    }
    pen = point;
  }

  const scale = () => canvas.clientWidth / canvas.width;
  const pointAt = (event) => [event.offsetX / scale(), event.offsetY / scale()];

  canvas.addEventListener("pointerdown", (event) => {
    canvas.setPointerCapture(event.pointerId);
    [pen, down, marker.hidden] = [pointAt(event), true, true];
    moveTo(pen);
  });
  canvas.addEventListener("pointermove", (event) => event.buttons && moveTo(pointAt(event)));
  for (const name of ["pointerup", "pointercancel", "blur"]) {
    canvas.addEventListener(name, () => ([down, marker.hidden] = [false, true]));
  }
  canvas.addEventListener("keydown", (event) => {
    if (event.key !== " " && !ARROWS[event.key]) return;
    event.preventDefault();
    if (event.key === " ") down = !down;
    const step = ARROWS[event.key] ?? [0, 0];
    moveTo(pen.map((at, axis) => Math.min(canvas.width, Math.max(0, at + STEP * step[axis]))));
    marker.hidden = false;
    Object.assign(marker.style, { left: `${pen[0] * scale()}px`, top: `${pen[1] * scale()}px` });
  });

  return () => context.clearRect(0, 0, canvas.width, canvas.height);
}
