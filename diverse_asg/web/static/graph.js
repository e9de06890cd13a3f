// Edits of a graph, in the form that --graph reads. Each returns a new graph, which makes undo a list of old ones.

export const EMPTY = { version: 1, objects: [], relations: [] };
const COLOURS = 6;

export const position = (graph, id) => graph.objects.findIndex((entry) => entry.id === id);
export const colour = (graph, id) => `c${position(graph, id) % COLOURS}`;
export const label = (graph, id) => String(position(graph, id) + 1);

// The pipeline's guess at what a box holds, if it has one. A box that was drawn or moved has none.
export function guessedName(full, { id, box, name }) {
  return name ?? full.objects.find((region) => region.id === id && String(region.box) === String(box))?.name;
}

export const withName = (text, name) => (name ? `${text} (${name})` : text);

export function freshId(graph) {
  let number = 1;
  while (position(graph, `box${number}`) >= 0) number += 1;
  return `box${number}`;
}

export function addObject(graph, id, box) {
  return position(graph, id) >= 0 ? graph : { ...graph, objects: [...graph.objects, { id, box, attributes: 0 }] };
}

export function removeObject(graph, id) {
  return {
    ...graph,
    objects: graph.objects.filter((entry) => entry.id !== id),
    relations: graph.relations.filter((relation) => relation.subject !== id && relation.object !== id),
  };
}

function changeObject(graph, id, change) {
  return { ...graph, objects: graph.objects.map((entry) => (entry.id === id ? { ...entry, ...change(entry) } : entry)) };
}

export function addAttributes(graph, id, count) {
  return changeObject(graph, id, (entry) => ({ attributes: Math.max(0, entry.attributes + count) }));
}

export function nudge(graph, id, [right, down], resize, { width, height }) {
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  return changeObject(graph, id, ({ box: [x1, y1, x2, y2] }) => {
    const dx = clamp((right * width) / 40, resize ? x1 - x2 + width / 100 : -x1, width - x2);
    const dy = clamp((down * height) / 40, resize ? y1 - y2 + height / 100 : -y1, height - y2);
    const box = rounded(resize ? [x1, y1, x2 + dx, y2 + dy] : [x1 + dx, y1 + dy, x2 + dx, y2 + dy]);
    return { box, name: undefined };
  });
}

export const rounded = (box) => box.map((value) => Math.round(value * 100) / 100);

const joins = (relation, a, b) =>
  (relation.subject === a && relation.object === b) || (relation.subject === b && relation.object === a);

// Two objects have at most one arrow, so linking them the other way turns it round.
export function link(graph, subject, object) {
  if (subject === object) return graph;
  const relations = graph.relations.map((relation) => (joins(relation, subject, object) ? { subject, object } : relation));
  if (!graph.relations.some((relation) => joins(relation, subject, object))) relations.push({ subject, object });
  return { ...graph, relations };
}

export function unlink(graph, subject, object) {
  return { ...graph, relations: graph.relations.filter((relation) => !joins(relation, subject, object)) };
}
