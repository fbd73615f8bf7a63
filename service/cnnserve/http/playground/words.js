export const percent = (share) => `${(share * 100).toFixed(1)}%`;

export const counted = (count, noun, plural = `${noun}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;

/** A bare number would run into the counts around it. */
export const named = (label) => (/^[-+]?[\d.]+$/.test(label) ? `class ${label}` : label);

/** Such as 2.5 s, 4:05 or 1:02:03.25. */
export function clock(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 60) return `${rounded.toFixed(decimals)} s`;
  const [hours, minutes] = [Math.floor(rounded / 3600), Math.floor(rounded / 60) % 60];
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  return hours ? `${hours}:${String(minutes).padStart(2, "0")}:${rest}` : `${minutes}:${rest}`;
}

/** The server's messages name options as a program would give them. */
export function explained(error) {
  if (error.columns)
    return `This file has ${counted(error.columns.length, "column")}. Choose what to classify, under Input.`;
  const message = error.message.replaceAll("`sample_rate`", "the sample rate").replace(/`(hop|column)`/g, "the $1");
  return `${message[0].toUpperCase()}${message.slice(1)}${message.endsWith(".") ? "" : "."}`;
}
