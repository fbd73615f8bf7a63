export const byId = (id) => document.getElementById(id);

/** Strings become text nodes, so a label or file name can never become markup. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Puts `text` in the element, and hides it if there is none. */
export function say(id, text) {
  Object.assign(byId(id), { textContent: text || "", hidden: !text });
}

/** Handles an event in place of the browser. */
export function on(target, name, handle) {
  const instead = (event) => {
    event.preventDefault();
    handle(event);
  };
  target.addEventListener(name, instead, { passive: false });
}

/** A view that is drawn again only when one of its arguments is another than last time. */
export function whenChanged(view) {
  let last = null;
  return (...parts) => {
    if (last?.every((part, place) => part === parts[place])) return;
    last = parts;
    view(...parts);
  };
}
