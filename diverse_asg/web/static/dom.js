// Elements are built from nodes and text, never from markup, so no name or caption can become HTML.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);
export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
export const byId = (id) => document.getElementById(id);

// Keeps the keyboard's place: the new element with the same data-key gets the focus.
export function replaceContent(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...children);
  if (key) {
    const candidates = [...parent.querySelectorAll("[data-key]")];
    (candidates.find((element) => element.dataset.key === key) ?? candidates[0])?.focus({ preventScroll: true });
  }
}
