// The form of options. Its fields have the names that the API takes, and outlast a reload.

import { byId } from "./dom.js";

const SAMPLING = ["n", "diversity", "detail"];
const RIVALS = { long: "alt_text", alt_text: "long" };
const form = byId("options");
const fields = [...form.elements].filter(({ name }) => name);
const wordFields = fields.filter(({ name }) => !SAMPLING.includes(name));

function valueOf({ type, value, checked }) {
  if (type === "checkbox") return checked || undefined;
  if (!value.trim()) return undefined;
  return ["number", "range"].includes(type) ? Number(value) : value;
}

const valuesOf = (chosen) => Object.fromEntries(chosen.map((field) => [field.name, valueOf(field)]));
export const allOptions = () => valuesOf(fields);
export const wording = () => valuesOf(wordFields);
export const wordingIn = (settings) => Object.fromEntries(wordFields.map(({ name }) => [name, settings?.[name] || undefined]));
export const isSame = (some, others) => JSON.stringify(some) === JSON.stringify(others);

// What a person has set comes before the settings that a photo was captioned with.
export class Options {
  // A subject holds only for the photos whose keys `subjectKeys` gives when it is typed.
  constructor(library, subjectKeys, onChange) {
    Object.assign(this, { subjectKeys, storageKey: `options ${library.name}` });
    this.stored = JSON.parse(sessionStorage.getItem(this.storageKey)) ?? { values: {}, subjects: {} };
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("change", ({ target }) => {
      const rival = form.elements[RIVALS[target.name]];
      if (rival && target.checked) rival.checked = false;
      this.#store([target, rival].filter(Boolean));
      onChange();
    });
  }

  open({ key, settings }) {
    const { values, subjects } = this.stored;
    this.#fill(fields, { ...settings, ...values, ...(key in subjects && { subject: subjects[key] }) });
  }

  // Those that a graph was saved with.
  take(words) {
    this.#fill(wordFields, words);
    this.#store(wordFields);
  }

  #fill(chosen, values) {
    for (const field of chosen) {
      const value = values[field.name] ?? null;
      if (field.type === "checkbox") field.checked = Boolean(value);
      else field.value = value === null ? (field.defaultValue ?? field.querySelector("[selected]").value) : [value].flat().join(", ");
    }
  }

  #store(changed) {
    for (const field of changed) {
      const value = valueOf(field) ?? null;
      if (field.name === "subject") for (const key of this.subjectKeys()) this.stored.subjects[key] = value;
      else this.stored.values[field.name] = value;
    }
    sessionStorage.setItem(this.storageKey, JSON.stringify(this.stored));
  }
}
