// The lists beside the photo: the graph's nodes with their controls, and captions coloured by alignment.

import { html } from "./dom.js";
import { colour, guessedName, label, position, withName } from "./graph.js";

export function words({ alignment, graph }) {
  return alignment.flatMap(({ word, role, objects }, index) => [
    index && word !== "'s" ? " " : "",
    html("span", { class: `${role} ${objects.length === 1 ? colour(graph, objects[0]) : ""}` }, word),
  ]);
}

export function confidence({ confidence: chance }) {
  if (typeof chance !== "number") return [];
  const title = "An estimate of the chance that the caption is true";
  return [html("span", { class: "confidence", title }, `${Math.round(100 * chance)}% confidence`)];
}

export function captionRows(captions, actions) {
  return captions.map((caption) => {
    const [light, dim] = [() => actions.preview(caption), () => actions.preview(null)];
    const events = { onclick: () => actions.adopt(caption), onpointerenter: light, onfocus: light, onpointerleave: dim, onblur: dim };
    return html("li", {}, html("button", { title: "Edit this caption's graph", ...events }, ...words(caption)), ...confidence(caption));
  });
}

export function nodeRows(graph, full, selected, actions) {
  const button = (text, name, key, onclick) => html("button", { "aria-label": name, "data-key": key, onclick }, text);
  const title = (entry) => withName(`Box ${label(graph, entry.id)}`, guessedName(full, entry));
  const tag = (id) => html("b", { class: colour(graph, id) }, title(graph.objects[position(graph, id)]));
  const objects = graph.objects.map((entry) => {
    const { id, attributes } = entry;
    const name = `box ${label(graph, id)}`;
    const others = graph.objects.filter((other) => other.id !== id);
    const linker = html(
      "select",
      { "aria-label": `Link ${name} to`, "data-key": `link ${id}`, disabled: !others.length, onchange: (event) => actions.link(id, event.target.value) },
      html("option", { value: "" }, "Link to…"),
      ...others.map((other) => html("option", { value: other.id }, title(other))),
    );
    return html(
      "li",
      { class: id === selected ? "selected" : "" },
      html("span", { class: "name" }, tag(id), ` with ${attributes || "no"} attribute${attributes === 1 ? "" : "s"}`),
      button("−", `Remove an attribute from ${name}`, `less ${id}`, () => actions.addAttributes(id, -1)),
      button("+", `Add an attribute to ${name}`, `more ${id}`, () => actions.addAttributes(id, 1)),
      linker,
      button("×", `Remove ${name}`, `remove ${id}`, () => actions.remove(id)),
    );
  });
  const relations = graph.relations.map(({ subject, object }, index) => {
    const name = `the arrow from ${label(graph, subject)} to ${label(graph, object)}`;
    return html(
      "li",
      {},
      html("span", { class: "name" }, tag(subject), " → ", tag(object)),
      button("Turn round", `Turn round ${name}`, `turn ${index}`, () => actions.link(object, subject)),
      button("×", `Remove ${name}`, `unlink ${index}`, () => actions.unlink(subject, object)),
    );
  });
  return [...objects, ...relations];
}
