// The graph that a person is drawing, its history, and the caption that it gives.

import { rounded } from "./boxes.js";
import { confidence, copy, words } from "./caption.js";
import { byId, download, focusKey, onClicks, render } from "./dom.js";
import * as edit from "./graph.js";
import { nodeRows } from "./nodes.js";
import { Picture } from "./picture.js";
import { Pointer } from "./pointer.js";
import { cancel, complain, goOn, newest } from "./status.js";

const MAX_NODES = 64;
const BLANK = { graph: edit.EMPTY, caption: null };

// A photo's `drawing` is { graph, caption }; the caption is null until the graph has been said.
export class Editor {
  // `say` turns a graph into a caption. The other two are told of a new drawing, and of a graph shown in its place.
  constructor({ say, onDrawing, onPreview }) {
    Object.assign(this, { say, onDrawing, onPreview, picture: new Picture(byId("picture"), this) });
    new Pointer(this.picture, this);
    onClicks({
      add: () => this.add({ box: rounded([0.35, 0.35, 0.65, 0.65].map((share, at) => share * this.photo[at % 2 ? "height" : "width"])) }),
      inside: () => this.show({ addsInside: !this.addsInside }),
      undo: () => this.travel("undo"),
      redo: () => this.travel("redo"),
      clear: () => this.change(edit.EMPTY),
      save: () => download(this.photo.name, ".graph.json", JSON.stringify(this.caption?.graph ?? this.graph, null, 1)),
      "copy-spoken": () => copy(this.caption),
    });
  }

  get graph() {
    return this.photo.drawing.graph;
  }

  get caption() {
    return this.photo.drawing.caption;
  }

  open(photo, href) {
    photo.drawing ??= photo.captions.length ? { graph: photo.captions[0].graph, caption: photo.captions[0] } : BLANK;
    Object.assign(this, { photo, past: [], future: [], selected: photo.drawing.graph.objects[0]?.id, previewed: null, addsInside: false });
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
    byId("spoken").dataset.hint = this.hint();
    byId("editor").classList.toggle("previewing", Boolean(this.previewed));
    byId("inside").setAttribute("aria-pressed", this.addsInside);
    const boxes = graph.objects.length;
    const enabled = { undo: this.past.length, redo: this.future.length, clear: boxes, save: boxes, "copy-spoken": caption };
    for (const [id, isOn] of Object.entries(enabled)) byId(id).disabled = !isOn;
  }

  hint() {
    if (!this.graph.objects.length) return "Click a region or drag a box to start a graph.";
    return this.failed ? "This graph has no caption." : "Finding the words…";
  }

  async setDrawing(drawing) {
    const { photo } = this;
    photo.drawing = drawing;
    cancel("say");
    this.show({ linking: null, failed: false });
    this.onDrawing();
    if (drawing.caption || !drawing.graph.objects.length) return;
    const caption = await newest("say", "Finding the words…", (signal) => this.say(photo, drawing.graph, signal));
    if (this.photo.drawing !== drawing) return;
    if (!caption) return this.show({ failed: true });
    // The graph is the same, so whatever a person has opened meanwhile stays open.
    photo.drawing = { graph: drawing.graph, caption: { ...caption, edited: true } };
    this.show({ failed: false });
    this.onDrawing();
  }

  change(graph, selected = this.selected, caption = null) {
    goOn();
    if (edit.nodeCount(graph) > MAX_NODES) return complain(`A graph can have at most ${MAX_NODES} boxes, attributes and arrows.`);
    Object.assign(this, { selected, previewed: null });
    if (JSON.stringify(graph) === JSON.stringify(this.graph) && (caption ?? this.caption)) {
      return this.setDrawing({ graph, caption: caption ?? this.caption });
    }
    Object.assign(this, { past: [...this.past, this.photo.drawing], future: [] });
    return this.setDrawing({ graph, caption });
  }

  travel(direction) {
    const [from, to] = direction === "undo" ? [this.past, this.future] : [this.future, this.past];
    if (!from.length) return;
    goOn();
    to.push(this.photo.drawing);
    this.setDrawing(from.pop());
  }

  // The caption itself is shown: the model might say its graph another way.
  adopt = (caption) => this.change(caption.graph, caption.graph.objects[0].id, caption);
  sayAfresh = () => this.setDrawing({ graph: { ...this.graph, chosen: undefined }, caption: null });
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
    this.select(id, linking, edit.addObject(this.graph, id, region.box));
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
