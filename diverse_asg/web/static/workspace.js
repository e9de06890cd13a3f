// The open photo, and how the parts of the page work together on it. `library` is `Uploads` or `Results`.

import { ask, post } from "./api.js";
import { byId, isTyping, onClicks, onKey, render } from "./dom.js";
import { Editor } from "./editor.js";
import { Kept } from "./kept.js";
import { allOptions, fillOptions, watchOptions, wording } from "./options.js";
import { counted, PhotoList } from "./photos.js";
import { cancel, complain, goOn, newest, tell, waitFor } from "./status.js";
import { noteRows, showSuggestions } from "./suggestions.js";

export class Workspace {
  photo = null;
  isBusy = false; // a photo is on its way, so the keys must not act on the one that is still shown

  constructor(library, reviews) {
    Object.assign(this, { library, reviews });
    const say = (photo, graph, signal) => ask(library, photo, "say", { graph, ...wording() }, signal);
    this.editor = new Editor({ say, onDrawing: () => this.remember(), onPreview: () => this.photo && this.showCaptions() });
    this.kept = new Kept(library, this.editor, () => this.show());
    this.list = new PhotoList(library, (entry) => this.choose(entry));
    watchOptions(library, (concernsGraph) => this.applyOptions(concernsGraph));
    onClicks({
      again: () => this.suggestOthers(),
      "undo-captions": () => this.travel("undo"),
      "redo-captions": () => this.travel("redo"),
      "open-graph": () => byId("graph-file").click(),
    });
    onFiles(byId("graph-file"), ([file]) => this.openGraph(file));
    document.addEventListener("keydown", (event) => this.photo && onKey(event, this.keys(event)));
    window.addEventListener("beforeunload", (event) => (this.kept.hasDraft || library.unsaved?.length) && event.preventDefault());
  }

  keys(event) {
    if (isTyping(event)) return {};
    const isAboutCaptions = this.reviews ? !byId("editor").contains(event.target) : byId("kept-card").contains(event.target);
    const travel = (direction) => this.isBusy || (isAboutCaptions ? this : this.editor).travel(direction);
    const history = { "Ctrl+z": () => travel(event.shiftKey ? "redo" : "undo"), "Ctrl+y": () => travel("redo") };
    if (byId("editor").contains(event.target)) {
      return { ...history, Escape: () => this.kept.focus(), r: () => byId("replace-spoken").click(), a: () => byId("keep-spoken").click() };
    }
    return {
      ...history,
      ArrowLeft: () => this.list.step(-1),
      ArrowRight: () => this.list.step(1),
      a: () => this.kept.field.focus(),
      g: () => this.editor.focus(),
    };
  }

  choose(entry) {
    goOn();
    return this.open(entry);
  }

  // Resolves to whether the photo is now open.
  async open(entry) {
    if (this.photo) this.kept.settle();
    const takesFocus = this.reviews && !document.activeElement.matches("nav input");
    this.list.key = entry.key;
    this.list.show();
    this.setBusy(true);
    const photo = await newest("photo", `Opening ${entry.name}…`, (signal) => this.library.open(entry, signal));
    const isLatest = this.list.key === entry.key;
    if (photo) this.take(photo);
    else if (isLatest) this.list.key = this.photo?.key;
    if (isLatest) this.setBusy(false);
    this.show();
    if (photo && takesFocus) this.kept.focus();
    return Boolean(photo);
  }

  take(photo) {
    cancel("captions");
    this.photo = photo;
    history.replaceState(null, "", `#${photo.key}`);
    fillOptions(this.library, photo.settings);
    this.kept.open(photo);
    this.editor.open(photo, this.library.preview(photo));
    if (!this.reviews && !photo.suggested) this.suggest();
  }

  setBusy(isBusy) {
    this.isBusy = isBusy;
    for (const id of ["editor", "side"]) byId(id).inert = isBusy;
    byId("workspace").setAttribute("aria-busy", isBusy);
  }

  show() {
    byId("workspace").hidden = !this.photo;
    byId("welcome").hidden = Boolean(this.photo) || this.reviews;
    this.list.show();
    if (!this.photo) return;
    byId("photo-name").textContent = this.photo.name;
    byId("reviewed").checked = Boolean(this.photo.reviewed);
    render(byId("photo-notes"), noteRows(this.photo.notes));
    for (const [direction, isOn] of Object.entries(this.library.history)) byId(`${direction}-captions`).disabled = !isOn;
    this.remember();
  }

  showCaptions() {
    this.kept.show();
    showSuggestions(this.photo, this.editor, this.kept);
  }

  remember() {
    this.library.remember(this.photo);
    this.showCaptions();
  }

  async suggest() {
    const { photo, editor } = this;
    const request = (signal) => ask(this.library, photo, "captions", { ...allOptions(), seed: photo.seed }, signal);
    const result = await newest("captions", "Writing captions…", request);
    if (!result) return;
    photo.suggested = result;
    editor.preview(null);
    if (!editor.graph.objects.length && !editor.past.length) editor.adopt(result.captions[0]);
    this.remember();
  }

  suggestOthers() {
    goOn();
    if (this.photo.suggested) this.photo.seed += 1;
    this.suggest();
  }

  applyOptions(concernsGraph) {
    goOn();
    if (concernsGraph) this.editor.sayAfresh();
    if (this.photo.suggested || !this.reviews) this.suggest();
  }

  async openGraph(file) {
    const { photo } = this;
    if (!photo) return complain(`${file.name}: open the photo of this graph first.`);
    const graph = await post("graphs", file).catch((error) => complain(`${file.name}: ${error.message}`));
    return graph && photo === this.photo && this.editor.change(graph, graph.objects[0].id);
  }

  travel(direction) {
    const done = direction === "undo" ? "Undid a change to" : "Redid a change to";
    return this.library.history[direction] && this.changeLibrary(done, () => this.library.travel(direction));
  }

  // `work` resolves to the keys of the photos that it changed. If that is one photo, a person gets to see it.
  async changeLibrary(done, work) {
    this.kept.settle();
    goOn();
    const wasInCaptions = byId("kept-card").contains(document.activeElement);
    this.setBusy(true);
    const keys = await waitFor("Saving…", work()).catch((error) => complain(error.message));
    await this.reopen(keys?.length === 1 ? keys[0] : this.photo.key);
    if (wasInCaptions) this.kept.focus();
    if (keys) tell(`${done} ${counted(keys.length, "photo")}.`);
  }

  reopen(key = this.photo.key) {
    return this.open(this.library.photos.find((photo) => photo.key === key) ?? this.library.photos[0]);
  }
}

export function onFiles(input, take) {
  input.addEventListener("change", () => {
    take([...input.files]);
    input.value = ""; // so that choosing the same file again counts as a change
  });
}
