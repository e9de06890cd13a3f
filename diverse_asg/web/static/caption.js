// How one caption is shown, wherever it stands.

import { button, classes, html } from "./dom.js";
import { colour, position } from "./graph.js";
import { complain, tell } from "./status.js";

export const percent = (share) => `${Math.round(100 * share)}%`;

// Each word carries the colour of its box in `graph`. The style shows it only while that graph is on the picture.
export function words({ text, alignment }, graph) {
  let rest = text;
  const aligned = alignment.flatMap(({ word, role, objects }) => {
    const at = rest.indexOf(word);
    if (at < 0) return [];
    const before = rest.slice(0, at);
    rest = rest.slice(at + word.length);
    const isOnPicture = objects.length === 1 && position(graph, objects[0]) >= 0;
    return [before, html("span", { class: classes(role, isOnPicture && colour(graph, objects[0])) }, word)];
  });
  return [...aligned, rest];
}

export function confidence({ confidence: chance }) {
  const title = "An estimate of the chance that the caption is true";
  return typeof chance === "number" && html("span", { class: "confidence", title }, `${percent(chance)} confidence`);
}

export function copy({ text }) {
  navigator.clipboard.writeText(text).then(() => tell("Copied."), () => complain("The browser did not allow copying; select the text instead."));
}

export const copyButton = (caption, name, key) => button("Copy", `Copy ${name}`, `copy ${key}`, () => copy(caption));

// Pointing at a row shows its graph, and a click takes it up. Dragging over the words only selects them.
export function rowProperties(caption, editor) {
  const ids = ({ objects }) => String(objects.map(({ id }) => id));
  const isTakenUp = editor.caption?.text === caption.text && ids(editor.graph) === ids(caption.graph);
  const isOnPicture = editor.previewed ? editor.previewed === caption.graph : isTakenUp;
  return {
    class: classes("caption", isOnPicture && "lit"),
    onpointerenter: ({ pointerType }) => pointerType === "touch" || editor.preview(caption),
    onpointerleave: () => editor.preview(null),
    onclick: ({ target, currentTarget }) => {
      const isSelecting = !getSelection().isCollapsed && currentTarget.contains(getSelection().anchorNode);
      if (!isSelecting && !target.closest("button, textarea")) editor.adopt(caption);
    },
  };
}
