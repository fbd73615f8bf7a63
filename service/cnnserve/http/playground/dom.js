export const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so a label or file name can never become markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const percent = (share) => `${(share * 100).toFixed(1)}%`;
