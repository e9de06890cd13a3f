// Edits of a graph, in the form that --graph reads. Each returns a new graph, which makes undo a list of old ones.

import { iou, sameBox } from "./boxes.js";

export const EMPTY = { version: 1, objects: [], relations: [] };
const COLOURS = 6;
const SAME_THING = 0.5; // the IoU from which two boxes hold one thing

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

export function addObject(graph, id, { box, parts }) {
  return { ...graph, objects: [...graph.objects, { id, box, parts, attributes: 0 }] };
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

export const setLabel = (graph, id, text) => changeObject(graph, id, () => ({ label: text.trim() ? text : undefined }));
const cleaned = (label) => label?.normalize().trim().replace(/\s+/g, " ");

// The subject is the region that a caption is likeliest to start from, as for the suggestions. The server lists it first.
export function withSubject(graph, subject, regions) {
  if (!subject || graph.objects.some(({ label }) => cleaned(label) === cleaned(subject))) return graph;
  const { box } = regions.find(({ id }) => id !== "scene") ?? regions[0];
  const [nearest] = graph.objects.toSorted((a, b) => iou(b.box, box) - iou(a.box, box));
  return !nearest.label && iou(nearest.box, box) >= SAME_THING ? setLabel(graph, nearest.id, subject) : graph;
}

// Without what the last saying left in it: its sentence, and the label that its subject gave.
export function unworded(graph, { subject } = {}) {
  const objects = graph.objects.map((entry) => (entry.label === cleaned(subject) ? { ...entry, label: undefined } : entry));
  return { ...graph, objects, chosen: undefined };
}

export const setBox = (graph, id, box) => changeObject(graph, id, () => ({ box, name: undefined, parts: undefined }));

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
