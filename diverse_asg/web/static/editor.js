// The graph that a person is drawing, its history, and the caption that it gives.

import { rounded } from "./boxes.js";
import { confidence, copy, words } from "./caption.js";
import { byId, enable, focusKey, onClicks, render } from "./dom.js";
import { download, stemOf } from "./downloads.js";
import { bookmark, indexOf } from "./drawn.js";
import * as edit from "./graph.js";
import { nodeRows } from "./nodes.js";
import { forGraph, isSame } from "./options.js";
import { Picture } from "./picture.js";
import { Pointer } from "./pointer.js";
import { cancel, complain, goOn, newest } from "./status.js";
import { noteRows } from "./suggestions.js";

const MAX_NODES = 64;
const MAX_HISTORY = 100;
const BLANK = { graph: edit.EMPTY, caption: null };

// A photo's `drawing` is { graph, caption, notes, wording, options, source, isOwn, isSettled }, and its `past` and
// `future` list others. The caption is null until the graph has been said with that wording. `options` are those of a
// graph's file that was opened, and `source` is a bookmark of the kept caption that the drawing belongs to. An own
// drawing is one that a person has edited, and it is settled once its caption has been kept or given up.
export class Editor {
  // `say` turns a graph into a caption, `wordingOf` gives a drawing's options, and `chosen` a bookmark of the chosen
  // caption. The other two are told of a new drawing, and of a graph shown in its place.
  constructor({ say, wordingOf, chosen, onDrawing, onPreview }) {
    Object.assign(this, { say, wordingOf, chosen, onDrawing, onPreview, picture: new Picture(byId("picture"), this) });
    new Pointer(this.picture, this);
    onClicks({
      add: () => this.add({ box: rounded([0.35, 0.35, 0.65, 0.65].map((share, at) => share * this.photo[at % 2 ? "height" : "width"])) }),
      inside: () => this.show({ addsInside: !this.addsInside }),
      undo: () => this.travel("undo"),
      redo: () => this.travel("redo"),
      clear: () => this.change(edit.EMPTY),
      save: () => this.save(),
      "copy-spoken": () => copy(this.caption),
    });
  }

  get graph() {
    return this.photo.drawing.graph;
  }

  get caption() {
    return this.photo.drawing.caption;
  }

  save() {
    const { caption, photo } = this;
    const saved = { ...(caption?.graph ?? this.graph), options: forGraph(caption?.wording ?? photo.drawing.wording) };
    download(`${stemOf(photo.name)}.graph.json`, JSON.stringify(saved, null, 1));
    if (caption && !caption.alignment.length) complain("The graph was saved. It does not hold words that a person wrote, so it will give another caption.");
  }

  open(photo, href) {
    const [first] = photo.captions;
    photo.drawing ??= first ? { graph: first.graph, caption: first, source: bookmark(photo.captions, 0) } : BLANK;
    photo.past ??= [];
    photo.future ??= [];
    Object.assign(this, { photo, selected: photo.drawing.graph.objects[0]?.id, previewed: null, addsInside: false, hidesOwn: false });
    this.picture.open(photo, href);
    this.setDrawing(photo.drawing);
  }

  show(changes = {}) {
    const { graph, caption, photo } = Object.assign(this, changes);
    const view = { ...this, graph, unsaid: edit.unsaid(graph, caption) };
    this.picture.show(view);
    render(byId("nodes"), nodeRows(view, photo.regions, this));
    render(byId("spoken"), caption ? words(caption, graph) : []);
    render(byId("spoken-confidence"), caption ? [confidence(caption)] : []);
    // Until the next caption is there, the old notes keep their room, so that the buttons below stay where they are.
    if (caption) render(byId("spoken-notes"), noteRows(photo.drawing.notes ?? []));
    byId("spoken").dataset.hint = this.hint();
    byId("editor").classList.toggle("previewing", Boolean(this.previewed));
    byId("inside").setAttribute("aria-pressed", this.addsInside);
    const boxes = graph.objects.length;
    const enabled = { undo: photo.past.length, redo: photo.future.length, clear: boxes, save: caption || this.failed, "copy-spoken": caption };
    for (const [id, isOn] of Object.entries(enabled)) enable(id, isOn, this.focus);
  }

  hint() {
    if (!this.graph.objects.length) return "Click a region or drag a box to start a graph.";
    return this.failed ? "This graph has no caption." : "Finding the words…";
  }

  // A drawing from before the options changed is said afresh.
  async setDrawing(wanted) {
    const [{ photo }, now] = [this, this.wordingOf(wanted)];
    const afresh = () => ({ ...wanted, graph: edit.unworded(wanted.graph, wanted.wording), caption: null, wording: now });
    const drawing = isSame(wanted.wording ?? now, now) ? { ...wanted, wording: now } : afresh();
    photo.drawing = drawing;
    cancel("say");
    this.show({ linking: null, failed: false });
    this.onDrawing();
    if (drawing.caption || !drawing.graph.objects.length) return;
    const answer = await newest("say", "Finding the words…", (signal) => this.say(photo, drawing, signal));
    if (this.photo.drawing !== drawing) return;
    if (!answer) return this.show({ failed: true });
    // The graph is the same, so whatever a person has opened meanwhile stays open.
    const { notes, ...caption } = answer;
    photo.drawing = { ...drawing, notes, caption: { ...caption, edited: true, wording: now } };
    this.show({ failed: false });
    this.onDrawing();
  }

  change(graph, selected = this.selected, { caption = null, options = this.photo.drawing.options } = {}) {
    goOn();
    if (edit.nodeCount(graph) > MAX_NODES) return complain(`A graph can have at most ${MAX_NODES} boxes, attributes and arrows.`);
    Object.assign(this, { selected, previewed: null });
    const { photo } = this;
    if (isSame([graph, options], [this.graph, photo.drawing.options]) && (!caption || caption.text === this.caption?.text)) return this.applyOptions();
    // However many captions a person looks at, one Undo leads back to their own drawing.
    if (!caption || photo.drawing.isOwn || !photo.past.at(-1)?.isOwn) photo.past = [...photo.past, photo.drawing].slice(-MAX_HISTORY);
    photo.future = [];
    this.hidesOwn = Boolean(caption && photo.past.at(-1).isOwn);
    const source = caption ? bookmark(photo.captions, indexOf(photo.captions, caption)) : (photo.drawing.source ?? this.chosen());
    return this.setDrawing({ graph, caption, options, source, isOwn: !caption });
  }

  travel(direction) {
    const { past, future } = this.photo;
    const [from, to] = direction === "undo" ? [past, future] : [future, past];
    if (!from.length) return;
    this.hidesOwn = false;
    goOn();
    to.push(this.photo.drawing);
    this.setDrawing(from.pop());
  }

  // The caption itself is shown: the model might say its graph another way.
  adopt = (caption) => this.change(caption.graph, caption.graph.objects[0].id, { caption });
  applyOptions = () => this.setDrawing(this.photo.drawing);
  focus = () => this.picture.focusBox(this.selected) ?? this.picture.focusBox(this.graph.objects[0]?.id) ?? byId("add").focus();

  preview(caption) {
    this.show({ previewed: caption?.graph });
    this.onPreview();
  }

  select(id, linking, graph = this.graph) {
    this.change(linking && edit.position(graph, this.selected) >= 0 ? edit.link(graph, this.selected, id) : graph, id);
    this.picture.focusBox(id);
  }

  add(region, linking) {
    const id = region.id && edit.position(this.graph, region.id) < 0 ? region.id : edit.freshId(this.graph);
    this.addsInside = false;
    this.select(id, linking, edit.addObject(this.graph, id, region));
  }

  place = (id, box) => this.select(id, false, edit.setBox(this.graph, id, box));
  addAttributes = (id, count) => this.change(edit.addAttributes(this.graph, id, count), id);
  label = (id, text) => this.change(edit.setLabel(this.graph, id, text), id);
  askLabel = (id) => focusKey(byId("nodes"), `label ${id}`).select();

  remove(id) {
    this.change(edit.removeObject(this.graph, id));
    this.focus();
  }

  askLink(id) {
    this.show({ linking: this.linking === id ? null : id });
    (byId("nodes").querySelector(".targets button") ?? focusKey(byId("nodes"), `link ${id}`)).focus();
  }

  link(subject, object) {
    const wasAsked = this.linking;
    this.change(edit.link(this.graph, subject, object));
    if (wasAsked) focusKey(byId("nodes"), `link ${wasAsked}`);
  }

  turn(relation) {
    this.change(edit.link(this.graph, relation.object, relation.subject));
    this.picture.focusArrow(relation);
  }

  unlink({ subject, object }) {
    this.change(edit.unlink(this.graph, subject, object));
    this.focus();
  }
}
