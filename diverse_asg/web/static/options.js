// The form of options. Its fields have the names that the API takes, and outlast a reload.

import { byId } from "./dom.js";

const SAMPLING = ["n", "diversity", "detail"];
const fields = [...byId("options").elements].filter(({ name }) => name);
const storageKey = (library) => `options 1 ${library.name}`;

function valueOf({ type, value, checked }) {
  if (type === "checkbox") return checked;
  if (!value.trim()) return undefined;
  return ["number", "range"].includes(type) ? Number(value) : value;
}

const valuesOf = (chosen) => Object.fromEntries(chosen.map((field) => [field.name, valueOf(field)]));
export const allOptions = () => valuesOf(fields);
export const wording = () => valuesOf(fields.filter(({ name }) => !SAMPLING.includes(name)));

// What a person has set comes first, and then the settings that a photo was captioned with.
export function fillOptions(library, settings) {
  const values = JSON.parse(sessionStorage.getItem(storageKey(library))) ?? settings ?? {};
  byId("options").reset();
  for (const field of fields.filter(({ name }) => (values[name] ?? null) !== null)) {
    field[field.type === "checkbox" ? "checked" : "value"] = field.type === "checkbox" ? values[field.name] : [values[field.name]].flat().join(", ");
  }
}

// `onChange` learns whether the change also concerns a drawn graph.
export function watchOptions(library, onChange) {
  byId("options").addEventListener("submit", (event) => event.preventDefault());
  byId("options").addEventListener("change", ({ target }) => {
    sessionStorage.setItem(storageKey(library), JSON.stringify(allOptions()));
    onChange(!SAMPLING.includes(target.name));
  });
}
