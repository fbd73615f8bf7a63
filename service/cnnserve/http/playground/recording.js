// A long signal's answer, sorted into what a person looks for. Places count the file's own samples.

import { clock, counted, named } from "./words.js";

const COMMONEST = "#8b98ad";
const COLOURS = ["#e0452b", "#2b7de0", "#1a9e6e", "#b04fd1", "#00a3b8", "#d6578f", "#7c9a1e", "#5b4fd1"];
const DOUBTFUL = "#d99500";

export const middleOf = (part) => part.peak ?? (part.start + part.end) / 2;

/** The place in `parts`, which are in order, of the first for which `isPast` holds. */
export function firstPast(parts, isPast) {
  let [low, high] = [0, parts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isPast(parts[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

export class Recording {
  constructor(result, card, statedRate) {
    const lastSegment = result.segments?.at(-1);
    this.segments = result.segments ?? [];
    this.windows = result.windows.map((window, number) => ({ ...window, number }));
    this.hasBeats = card.input.kind === "beats";
    this.noun = this.hasBeats ? "beat" : "window";
    this.samples = lastSegment?.end ?? this.windows.at(-1).end;
    this.rate =
      result.sample_rate || statedRate || (lastSegment?.end_seconds && lastSegment.end / lastSegment.end_seconds);
    this.samplesPerPoint = card.input.sample_rate ? result.sample_rate / card.input.sample_rate : 1;

    const gaps = this.segments.filter(({ probability }) => probability === null);
    this.#markUnreadable(gaps);
    this.classes = this.#byClass();
    this.groups = [...this.classes, ...this.#doubts(gaps)];
    this.mostTelling = this.#mostTelling(result);
  }

  colourOf(label) {
    return this.groups.find((group) => group.label === label)?.colour ?? DOUBTFUL;
  }

  timeOf(sample, decimals = Math.max(2, Math.ceil(-Math.log10(this.#windowLength / this.rate)) + 1)) {
    return this.rate ? clock(sample / this.rate, decimals) : `sample ${Math.round(sample).toLocaleString("en")}`;
  }

  windowNear(sample) {
    const place = firstPast(this.windows, (window) => middleOf(window) >= sample);
    const [before, after] = [this.windows[place - 1], this.windows[place]];
    return !after || (before && sample - middleOf(before) < middleOf(after) - sample) ? before : after;
  }

  get #windowLength() {
    return this.windows[0].end - this.windows[0].start;
  }

  /** The server does not count such beats under their label. */
  #markUnreadable(gaps) {
    for (const gap of gaps) {
      const [first, end] = [gap.start, gap.end].map((edge) => firstPast(this.windows, ({ peak }) => peak >= edge));
      for (const window of gap.label === "unreadable" ? this.windows.slice(first, end) : []) window.unreadable = true;
    }
  }

  /** The commonest first. A window with several labels is in several. */
  #byClass() {
    const byLabel = new Map();
    for (const window of this.windows) {
      for (const label of window.unreadable ? [] : (window.labels ?? [window.label])) {
        if (!byLabel.has(label)) byLabel.set(label, []);
        byLabel.get(label).push(window);
      }
    }
    return [...byLabel]
      .sort(([, one], [, other]) => other.length - one.length)
      .map(([label, parts], rank) => ({
        label,
        parts,
        name: named(label),
        count: counted(parts.length, this.noun),
        colour: rank ? COLOURS[(rank - 1) % COLOURS.length] : COMMONEST,
      }));
  }

  #doubts(gaps) {
    const stretches = (name, parts) => ({ name, parts, count: counted(parts.length, "stretch", "stretches") });
    const unfamiliar = this.windows.filter((window) => window.unfamiliar);
    return [
      ...["pause", "unreadable"].map((name) =>
        stretches(
          name,
          gaps.filter(({ label }) => label === name),
        ),
      ),
      stretches(
        "stands out",
        this.segments.filter((segment) => segment.stands_out && segment.probability !== null),
      ),
      { name: "unfamiliar", parts: unfamiliar, count: counted(unfamiliar.length, this.noun) },
    ]
      .filter(({ parts }) => parts.length)
      .map((group) => ({ ...group, colour: DOUBTFUL }));
  }

  /** Among beats, the first of the commonest unusual class. Otherwise the window most sure of the answer. */
  #mostTelling(result) {
    if (this.hasBeats) return (this.classes[1] ?? this.classes[0])?.parts[0] ?? this.windows[0];
    const agreeing = this.classes.find(({ label }) => label === result.label)?.parts ?? this.windows;
    return agreeing.reduce((best, window) => (window.probability > best.probability ? window : best));
  }
}
