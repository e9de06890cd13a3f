// Elements are built from nodes and text, never from markup, so no name or caption can become HTML.

const listeners = new WeakMap();
const dispatch = (event) => listeners.get(event.currentTarget)[event.type]?.(event);

function listen(element, byType) {
  listeners.set(element, byType);
  for (const type of Object.keys(byType)) element.addEventListener(type, dispatch);
}

function fill(element, properties, children) {
  const byType = {};
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) byType[name.slice(2)] = value;
    else if (value !== false && value !== undefined) element.setAttribute(name, value);
  }
  listen(element, byType);
  element.append(...children.filter(Boolean));
  return element;
}

export const html = (tag, properties = {}, ...children) => fill(document.createElement(tag), properties, children);
export const svg = (tag, properties = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);
export const byId = (id) => document.getElementById(id);
export const classes = (...names) => names.filter(Boolean).join(" ");

// `name` is what a screen reader says, and `key` what the focus follows.
export const button = (text, name, key, onclick, more = {}) =>
  html("button", { "aria-label": name, title: name, "data-key": key, onclick, ...more }, text);

export function onClicks(actions) {
  for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", () => action());
}

// The second click of a double click would act on whatever has taken the first one's place. Steppers want both.
export function ignoreSecondClicks() {
  const isSecond = ({ detail, target }) => detail > 1 && target.closest("button:not([data-steps])");
  document.addEventListener("click", (event) => isSecond(event) && event.stopPropagation(), true);
  document.addEventListener("mousedown", (event) => isSecond(event) && event.preventDefault()); // nor may it take the focus
}

// A button that is disabled would keep the focus, and with it every key, so `refocus` moves that.
export function enable(id, isOn, refocus) {
  const element = byId(id);
  const losesFocus = !isOn && !element.disabled && element === document.activeElement;
  element.disabled = !isOn;
  if (losesFocus) refocus();
}

export function focusKey(parent, key) {
  const element = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  element?.focus({ preventScroll: element instanceof SVGElement });
  return element;
}

// Changes the elements that are there to match. New ones would lose a click that has begun, or selected text.
export function render(parent, children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  patchChildren(parent, children.filter(Boolean).map((child) => (typeof child === "string" ? new Text(child) : child)));
  if (key && document.activeElement.dataset.key !== key) focusKey(parent, key);
}

function patchChildren(parent, wanted) {
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => (present[index] ? patch(present[index], node) : parent.append(node)));
  for (const node of present.slice(wanted.length)) node.remove();
}

function patch(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node instanceof Text) return void (node.data === wanted.data || (node.data = wanted.data));
  const isOtherValue = ["value", "data-key"].some((name) => node.getAttribute(name) !== wanted.getAttribute(name));
  for (const name of node.getAttributeNames()) if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  if (node instanceof HTMLInputElement && isOtherValue) node.value = wanted.value;
  listen(node, listeners.get(wanted));
  return patchChildren(node, [...wanted.childNodes]);
}
