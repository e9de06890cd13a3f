// The captions that the model offers for a photo.

import { confidence, copyButton, rowProperties, words } from "./caption.js";
import { button, byId, html, render } from "./dom.js";

const MEASURES = [
  ["div1", "Div-1", "different words in the first five captions, over all their words"],
  ["div2", "Div-2", "the same for pairs of words; higher is more varied"],
  ["self_cider", "Self-CIDEr", "0 if they all say the same, 1 if they share nothing"],
];

// Up to `count` captions that have not been offered before, those that are not yet kept first.
export function fresh(captions, count, offered, kept) {
  const unseen = captions.filter(({ text }) => !offered.includes(text));
  return [...unseen.filter((caption) => !kept.holds(caption)), ...unseen.filter(kept.holds)].slice(0, count);
}

export function showSuggestions({ suggested }, editor, kept) {
  const { captions = [], diversity = {}, notes = [] } = suggested ?? {};
  render(byId("captions"), captions.map((caption, index) => row(caption, index, editor, kept)));
  render(byId("notes"), noteRows(notes));
  const measured = MEASURES.filter(([key]) => typeof diversity[key] === "number");
  render(byId("scores"), measured.map(([key, name, meaning]) => html("li", {}, html("b", {}, `${name} ${diversity[key].toFixed(2)}`), `: ${meaning}.`)));
  byId("again").textContent = suggested ? "Others" : "Suggest captions";
}

export const noteRows = (notes) => notes.map((note) => html("li", {}, `Note: ${note}`));

function row(caption, index, editor, kept) {
  const [name, isKept] = [`suggestion ${index + 1}`, kept.holds(caption)];
  const onfocusin = ({ target }) => target.matches(":focus-visible") && editor.preview(caption);
  return html(
    "li",
    { ...rowProperties(caption, editor), onfocusin, onfocusout: () => editor.preview(null) },
    html("div", { class: "text" }, html("p", {}, ...words(caption, caption.graph))),
    html(
      "div",
      { class: "tools" },
      html("span", { class: "remarks" }, confidence(caption)),
      button("Graph", `Edit the graph of ${name}`, `graph ${index}`, () => editor.adopt(caption)),
      copyButton(caption, name, index),
      button(isKept ? "Kept" : "Keep", `${isKept ? "Kept" : "Keep"} ${name}`, `keep ${index}`, () => kept.add(caption), { class: "keep", "aria-disabled": isKept && "true" }),
    ),
  );
}
