// The options, under the names that the API takes, and the form that shows them. The browser keeps them for all tabs.

import { byId } from "./dom.js";

const SAMPLING = ["n", "diversity", "detail"];
const KINDS = ["long", "alt_text", "tags"]; // at most one is true
const form = byId("options");
const fields = [...form.elements].filter(({ name }) => name && name !== "kind");

export const isSame = (some, others) => JSON.stringify(some) === JSON.stringify(others);
const without = (values, names) => Object.fromEntries(Object.entries(values).filter(([name]) => !names.includes(name)));
const nulls = (names) => Object.fromEntries(names.map((name) => [name, null]));

function valueOf(field, value) {
  const text = [value].flat().join(", ") || (field.defaultValue ?? field.querySelector("[selected]").value);
  if (!text.trim()) return undefined;
  return ["number", "range"].includes(field.type) ? Number(text) : text;
}

// In one form and order, with the defaults for those that are missing or empty.
const completed = (values) =>
  Object.fromEntries([...fields.map((field) => [field.name, valueOf(field, values[field.name])]), ...KINDS.map((kind) => [kind, values[kind] || undefined])]);

export const wordingIn = (values) => without(completed(values ?? {}), SAMPLING);
// A subject is no option of a graph, but the label of one of its boxes.
export const forGraph = (wording) => without(wording, ["subject"]);
// Those of a graph's file, which also says that the others are not set.
export const fromFile = (options) => forGraph({ ...nulls(Object.keys(wordingIn())), ...options });

// Later ones go first: what a photo was captioned with, what a person has set, and what an opened graph was saved with.
export class Options {
  #photo;
  #shown = {};

  constructor(library, onChange) {
    this.storageKey = `options ${library.id}`;
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("change", ({ target: { name, value } }) => {
      if (name === "subject") this.setSubject(this.#photo, value);
      else this.#set(name === "kind" ? { ...nulls(KINDS), ...(value && { [value]: true }) } : { [name]: value });
      onChange();
    });
    window.addEventListener("storage", ({ key }) => key === this.storageKey && onChange());
  }

  get #stored() {
    return JSON.parse(localStorage.getItem(this.storageKey)) ?? { values: {}, subjects: {} };
  }

  #store(part, changes) {
    const stored = this.#stored;
    localStorage.setItem(this.storageKey, JSON.stringify({ ...stored, [part]: { ...stored[part], ...changes } }));
  }

  #set(values) {
    const { drawing } = this.#photo;
    drawing.options &&= without(drawing.options, Object.keys(values));
    this.#store("values", values);
  }

  setSubject = ({ key }, subject) => this.#store("subjects", { [key]: subject });

  of({ key, settings }, drawing) {
    const { values, subjects } = this.#stored;
    return completed({ ...settings, ...values, ...drawing?.options, subject: subjects[key] ?? settings?.subject });
  }

  // Returns whether anything is new. Other fields are left alone, since a person may be typing in one.
  show(photo) {
    const [values, before, isOtherPhoto] = [this.of(photo, photo.drawing), this.#shown, photo !== this.#photo];
    [this.#photo, this.#shown] = [photo, values];
    for (const field of fields) if (isOtherPhoto || values[field.name] !== before[field.name]) field.value = values[field.name] ?? "";
    form.elements.kind.value = KINDS.find((kind) => values[kind]) ?? "";
    const set = fields.filter((field) => values[field.name] !== valueOf(field));
    byId("options-set").textContent = set.length ? `: ${set.map(({ labels }) => labels[0].firstChild.data.trim()).join(", ")}` : "";
    return isOtherPhoto || !isSame(values, before);
  }
}
