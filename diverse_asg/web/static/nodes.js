// The list of a graph's boxes and arrows, with their controls.

import { button, classes, html } from "./dom.js";
import { colour, nameOf, number, position, withName } from "./graph.js";
import { onKey } from "./keys.js";

const MAX_LABEL = 60;
const STEPS = { "data-steps": "" };

export function nodeRows({ graph, selected, unsaid, linking }, regions, actions) {
  const title = (id) => withName(`Box ${number(graph, id)}`, nameOf(regions, graph.objects[position(graph, id)]));
  const tag = (id) => html("b", { class: colour(graph, id) }, title(id));

  const targets = (id, others) =>
    html(
      "div",
      { class: "targets", onkeydown: (event) => onKey(event, { Escape: () => actions.askLink(id) }) },
      ...others.map((other) => button(title(other.id), `Link to ${title(other.id)}`, `target ${other.id}`, () => actions.link(id, other.id))),
    );

  const objects = graph.objects.map(({ id, attributes, label }) => {
    const [name, others] = [`box ${number(graph, id)}`, graph.objects.filter((other) => other.id !== id)];
    const field = { placeholder: "Call it…", "aria-label": `Label of ${name}`, "data-key": `label ${id}`, maxlength: MAX_LABEL, value: label ?? "" };
    const giveUp = ({ target }) => {
      target.value = field.value;
      actions.focus();
    };
    return html(
      "li",
      { class: classes(id === selected && "selected") },
      html(
        "span",
        { class: "name" },
        tag(id),
        ` with ${attributes || "no"} attribute${attributes === 1 ? "" : "s"} `,
        unsaid.includes(id) && html("span", { class: "mark", title: "Link it to another box, or give it a label" }, "not said"),
      ),
      html("input", { ...field, onchange: ({ target }) => actions.label(id, target.value), onkeydown: (event) => onKey(event, { Escape: giveUp }) }),
      button("−", `Remove an attribute from ${name}`, `less ${id}`, () => actions.addAttributes(id, -1), STEPS),
      button("+", `Add an attribute to ${name}`, `more ${id}`, () => actions.addAttributes(id, 1), STEPS),
      button("Link to…", `Link to… from ${name}`, `link ${id}`, () => actions.askLink(id), { disabled: !others.length, "aria-expanded": String(linking === id) }),
      button("×", `Remove ${name}`, `remove ${id}`, () => actions.remove(id)),
      linking === id && targets(id, others),
    );
  });

  const relations = graph.relations.map((relation, index) => {
    const name = `the arrow from ${number(graph, relation.subject)} to ${number(graph, relation.object)}`;
    return html(
      "li",
      {},
      html("span", { class: "name" }, tag(relation.subject), " → ", tag(relation.object)),
      button("Turn round", `Turn round ${name}`, `turn ${index}`, () => actions.link(relation.object, relation.subject)),
      button("×", `Remove ${name}`, `unlink ${index}`, () => actions.unlink(relation)),
    );
  });
  return [...objects, ...relations];
}
