// Edits of a graph, in the form that --graph reads. Each returns a new graph, which makes undo a list of old ones.

import { sameBox } from "./boxes.js";

export const EMPTY = { version: 1, objects: [], relations: [] };
const COLOURS = 6;

export const position = (graph, id) => graph.objects.findIndex((entry) => entry.id === id);
export const colour = (graph, id) => `c${position(graph, id) % COLOURS}`;
export const number = (graph, id) => String(position(graph, id) + 1);

export const nodeCount = (graph) => graph.objects.reduce((count, entry) => count + 1 + entry.attributes, graph.relations.length);

// A person's label, or else the pipeline's guess at what a box holds. A box that was drawn or moved has no guess.
export function nameOf(regions, { box, name, label }) {
  return label ?? name ?? regions.find((region) => sameBox(region.box, box))?.name;
}

export const withName = (text, name) => (name ? `${text} (${name})` : text);

export function freshId(graph) {
  let count = 1;
  while (position(graph, `box${count}`) >= 0) count += 1;
  return `box${count}`;
}

export function addObject(graph, id, box) {
  return { ...graph, objects: [...graph.objects, { id, box, attributes: 0 }] };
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

export const setLabel = (graph, id, text) => changeObject(graph, id, () => ({ label: text.trim() || undefined }));
// Without what the last saying left in it: its sentence, and the label that its subject gave.
export function unworded(graph, { subject } = {}) {
  const given = subject?.normalize().trim().replace(/\s+/g, " ");
  const objects = graph.objects.map((entry) => (entry.label === given ? { ...entry, label: undefined } : entry));
  return { ...graph, objects, chosen: undefined };
}

export const setBox = (graph, id, box) => changeObject(graph, id, () => ({ box, name: undefined }));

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

// The ids of the boxes that a caption leaves out. Typed words have no alignment, so nothing is known of them.
export function unsaid(graph, caption) {
  if (!caption?.alignment.length) return [];
  const said = caption.alignment.filter(({ role }) => role === "object").flatMap(({ objects }) => objects);
  return graph.objects.map(({ id }) => id).filter((id) => !said.includes(id));
}
