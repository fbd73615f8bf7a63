// Addresses are relative to the page, so that it works behind a path prefix.

const PATIENCE_SECONDS = 60;

/** Gives the response's bytes. `onUpload` gets the share that has been sent, which `fetch` cannot tell. */
export function request(path, { key, file, signal, onUpload }) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const call = Object.assign(new XMLHttpRequest(), { responseType: "arraybuffer" });
    let timer;
    const giveUp = (reason) => {
      reject(reason);
      call.abort();
    };
    const waitAfresh = () => {
      clearTimeout(timer);
      timer = setTimeout(
        giveUp,
        1000 * PATIENCE_SECONDS,
        new Error(`the server has said nothing for ${PATIENCE_SECONDS} s`),
      );
    };
    signal?.addEventListener("abort", () => giveUp(signal.reason));
    call.onprogress = waitAfresh;
    call.upload.onprogress = ({ loaded, total }) => {
      waitAfresh();
      onUpload?.(loaded / total);
    };
    call.onloadend = () => {
      clearTimeout(timer);
      if (call.status === 200) resolve(call.response);
      else reject(problemOf(call));
    };
    call.open(file ? "POST" : "GET", path);
    if (key) call.setRequestHeader("X-API-Key", String.fromCharCode(...new TextEncoder().encode(key)));
    call.send(file);
    waitAfresh();
  });
}

export const asJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));

/** One array for each channel, from the NPY file of float32 that the server writes. */
export function asChannels(bytes) {
  const start = 10 + new DataView(bytes).getUint16(8, true);
  const [, count, length] = new TextDecoder()
    .decode(bytes.slice(10, start))
    .match(/\((\d+), (\d+)\)/)
    .map(Number);
  return Array.from({ length: count }, (_, channel) => new Float32Array(bytes, start + 4 * channel * length, length));
}

/** A proxy's errors are not in the server's own form. */
function problemOf({ status, response }) {
  if (!status) return new Error("the server cannot be reached, or the file cannot be read");
  if (new Uint8Array(response)[0] === "{".charCodeAt(0)) {
    const { error, ...details } = asJson(response);
    if (error) return Object.assign(new Error(error), details);
  }
  return new Error(
    status === 413 ? "the file is larger than the proxy allows" : `the server did not answer (HTTP ${status})`,
  );
}

export function modelPath(name, action, options) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => (value ?? "") !== "")).toString();
  return `v1/models/${encodeURIComponent(name)}/${action}${query && `?${query}`}`;
}
