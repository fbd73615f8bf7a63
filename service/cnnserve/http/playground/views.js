import { byId, element, percent } from "./dom.js";
import { drawInput, timeline } from "./plots.js";

export function showError(error) {
  byId("error").hidden = !error;
  byId("error").textContent = error?.message ?? "";
  if (error?.code === "unauthorized") byId("key-form").hidden = false;
}

function describeInput(input) {
  if (input.kind === "image") return `${input.channels === 1 ? "grey" : "colour"} image, ${input.width}×${input.height}`;
  if (input.kind === "beats") return `single-lead ECG, ${input.min_seconds} s or more, with its sample rate`;
  return `${input.channels} × ${input.length} samples${input.sample_rate ? ` at ${input.sample_rate} Hz` : ""}`;
}

export function showCard({ card, version, device, precision }) {
  const quality = card?.quality;
  const facts = {
    Input: card && describeInput(card.input),
    Labels: card && card.labels.slice(0, 12).join(", ") + (card.labels.length > 12 ? ` … ${card.labels.length} in all` : ""),
    Accuracy: quality && `${(quality.accuracy * 100).toFixed(2)}% on ${quality.count.toLocaleString("en")} ${quality.split} examples`,
    Serving: `version ${version}, ${precision} on ${device.toUpperCase()}`,
    Data: card?.provenance.credit ?? card?.provenance.dataset,
  };
  byId("description").textContent = card?.description ?? "This model has no card, so it takes tensors on /v2 only.";
  const known = Object.entries(facts).filter(([, value]) => value);
  byId("card").replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
}

export function showNoAnswer(message) {
  byId("verdict").textContent = message;
  byId("answer").hidden = true;
}

export function showAnswer(result) {
  const doubt = result.unfamiliar ? "unlike the training data" : "uncertain";
  const badges = result.uncertain ? [element("span", { className: "uncertain" }, doubt)] : [];
  const decides = (segment) => segment.stands_out && !segment.unfamiliar && segment.label === result.label;
  const where = result.segments?.some(decides) ? " where it stands out" : " on average over the signal";
  const overall = result.windows ? where : "";
  byId("verdict").replaceChildren(element("strong", {}, result.label), percent(result.probability) + overall, ...badges);
  const rows = result.top.map(({ label, probability }) => {
    const bar = element("span", { className: "bar" });
    bar.style.setProperty("--share", percent(probability));
    return element("li", {}, element("span", {}, label), bar, element("span", {}, percent(probability)));
  });
  byId("top").replaceChildren(...rows);
  byId("answer").hidden = false;
}

export async function showExplanation(result, onPickWindow) {
  byId("timeline").hidden = !result.windows;
  if (result.windows) {
    const scroller = byId("scroller");
    const { scrollLeft } = scroller;
    scroller.replaceChildren(timeline(result, scroller.clientWidth, onPickWindow));
    scroller.scrollLeft = scrollLeft;
    const counts = [...Map.groupBy(result.windows, ({ label }) => label)].map(([label, own]) => `${own.length} ${label}`);
    const rate = result.sample_rate ? ` Read at ${result.sample_rate.toFixed(0)} Hz.` : "";
    const kind = result.windows[0].peak === undefined ? "windows" : "beats";
    byId("counts").textContent = `${result.windows.length} ${kind}: ${counts.join(", ")}.${rate} Click one to explain it.`;
    Object.assign(byId("window"), { max: result.windows.length - 1, value: result.window });
  }
  await Promise.all([drawInput(byId("seen"), result.input), drawInput(byId("heat"), result.input, result.heat)]);
  byId("heat-caption").textContent = `Hiding the orange parts makes “${result.explained.label}” less likely`;
  const layers = result.feature_maps.map(({ layer, shape, png }) =>
    element("figure", {}, element("figcaption", {}, `${layer}: ${shape.join("×")}`), element("img", { src: png, alt: layer })),
  );
  byId("maps").replaceChildren(...layers);
}
