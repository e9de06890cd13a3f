// The open photo, and how the parts of the page work together on it. `library` is `Uploads` or `Results`.

import { ask, post } from "./api.js";
import { byId, onClicks, render } from "./dom.js";
import { downloadCaptions } from "./downloads.js";
import { unsettled } from "./drawn.js";
import { Editor } from "./editor.js";
import { withSubject } from "./graph.js";
import { Kept } from "./kept.js";
import { dropKeys, guardKeys, isTyping, onKey, replayKeys } from "./keys.js";
import { messageOf } from "./messages.js";
import { forGraph, fromFile, isSame, Options, wordingIn } from "./options.js";
import { counted, PhotoList } from "./photos.js";
import { cancel, goOn, newest, notify, report, tell, waitFor } from "./status.js";
import { fresh, noteRows, showSuggestions } from "./suggestions.js";

const MAX_CAPTIONS = 200;

export class Workspace {
  photo = null;
  #waits = 0;

  // `onLibraryChange` is told of changes that may concern any photo, such as an undo.
  constructor(library, reviews, onLibraryChange) {
    Object.assign(this, { library, reviews, onLibraryChange });
    this.editor = new Editor({
      say: (photo, { graph, wording }, signal) =>
        ask(library, photo, "say", () => ({ graph: withSubject(graph, wording.subject, photo.regions), ...forGraph(wording) }), signal),
      wordingOf: (drawing) => wordingIn(this.options.of(this.photo, drawing)),
      chosen: () => this.kept.chosen,
      onDrawing: () => this.showOptions(),
      onPreview: () => this.photo && this.showCaptions(),
    });
    this.kept = new Kept(library, this.editor, () => this.show());
    this.list = new PhotoList(library, (entry) => this.choose(entry));
    this.options = new Options(library, () => this.photo && this.applyOptions());
    onClicks({
      download: () => {
        this.kept.settle();
        downloadCaptions(this.downloadable);
      },
      again: () => this.suggestOthers(),
      "undo-captions": () => this.travel("undo"),
      "redo-captions": () => this.travel("redo"),
      "open-graph": () => byId("graph-file").click(),
    });
    onFiles(byId("graph-file"), ([file]) => this.openGraph(file));
    guardKeys(() => this.isBusy);
    document.addEventListener("keydown", (event) => this.photo && onKey(event, this.keys(event)));
    const wouldLose = () => this.kept.hasDraft || library.unsaved?.length || (reviews && this.photo && unsettled(this.photo));
    window.addEventListener("beforeunload", (event) => wouldLose() && event.preventDefault());
  }

  // A photo is on its way, so the keys must not act on the one that is still shown.
  get isBusy() {
    return this.#waits > 0;
  }

  get downloadable() {
    return this.reviews ? [this.photo] : this.library.photos;
  }

  keys(event) {
    if (isTyping(event) || (event.target.type === "radio" && event.key.startsWith("Arrow"))) return {};
    const isAboutCaptions = this.reviews ? !byId("editor").contains(event.target) : byId("kept-card").contains(event.target);
    const travel = (direction) => this.isBusy || (isAboutCaptions && !this.editor.hidesOwn ? this : this.editor).travel(direction);
    const history = { "Ctrl+z": () => travel(event.shiftKey ? "redo" : "undo"), "Ctrl+y": () => travel("redo") };
    if (byId("editor").contains(event.target)) {
      return { ...history, Escape: () => this.kept.focus(), "Alt+r": () => byId("replace-spoken").click(), "Alt+a": () => byId("keep-spoken").click() };
    }
    return {
      ...history,
      ArrowLeft: () => this.list.step(-1),
      ArrowRight: () => this.list.step(1),
      Escape: this.kept.focusInPlace,
      "Alt+a": () => this.kept.field.focus(),
      "Alt+g": () => this.editor.focus(),
    };
  }

  // In a review, only kept captions are saved.
  mayLeave() {
    const drawing = this.reviews && this.photo && !this.isBusy && unsettled(this.photo);
    if (!drawing) return true;
    const words = drawing.caption ? `: “${drawing.caption.text}”` : "";
    drawing.isSettled = confirm(`You have not kept the caption of your graph${words}. Go on without it?`);
    this.remember();
    return drawing.isSettled;
  }

  async choose(entry) {
    if (entry.key !== this.photo?.key && !this.mayLeave()) return this.list.show();
    goOn();
    return this.open(entry);
  }

  async open(entry) {
    if (this.photo) this.kept.settle();
    const takesFocus = this.reviews ? !document.activeElement.matches("nav input") : byId("kept-card").contains(document.activeElement);
    this.list.key = entry.key;
    this.list.show();
    const photo = await this.whileBusy(newest("photo", `Opening ${entry.name}…`, (signal) => this.library.open(entry, signal)));
    if (photo) this.take(photo);
    else if (!this.isBusy) this.list.key = this.photo?.key;
    this.show();
    if (this.isBusy) return;
    if (this.photo && takesFocus) this.kept.focus();
    if (photo) replayKeys();
    else dropKeys();
  }

  take(photo) {
    this.photo = photo;
    history.replaceState(null, "", `#${photo.key}`);
    this.kept.open(photo);
    this.editor.open(photo, this.library.preview(photo));
    this.kept.follow();
  }

  async whileBusy(promise) {
    const count = (change) => {
      this.#waits += change;
      for (const id of ["editor", "side"]) byId(id).inert = this.isBusy;
      byId("workspace").setAttribute("aria-busy", this.isBusy);
    };
    count(1);
    if (document.activeElement.closest("[inert]")) document.activeElement.blur(); // the browser would, but a frame later
    return promise.finally(() => count(-1));
  }

  // Those that were made to this photo elsewhere.
  takeInChanges(photo) {
    if (photo === this.photo) {
      this.kept.takeInChanges();
      this.editor.show();
      this.showOptions();
    }
    this.show();
  }

  show() {
    byId("workspace").hidden = !this.photo && !this.reviews;
    byId("welcome").hidden = !byId("workspace").hidden;
    for (const id of ["editor", "side"]) byId(id).hidden = !this.photo;
    byId("download").disabled = !this.photo || !this.downloadable.some(({ captions }) => captions.length);
    this.list.show();
    if (!this.photo) return;
    for (const id of ["picture", "graph-card"]) byId(id).toggleAttribute("hidden", !this.photo.width);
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

  // With `others`, it asks for as many more as it will leave out.
  async suggest(others = false) {
    const { photo, editor, kept } = this;
    const options = this.options.of(photo, photo.drawing);
    const [count, offered] = [options.n ?? 10, others ? (photo.offered ?? []) : []];
    const known = others ? new Set([...offered, ...photo.captions.map(({ text }) => text)]).size : 0;
    const n = count < 1 ? count : Math.max(count, Math.min(count + known, MAX_CAPTIONS));
    const result = await newest("captions", "Writing captions…", (signal) => ask(this.library, photo, "captions", () => ({ ...options, n, seed: photo.seed }), signal));
    if (!result) return;
    const captions = (others ? fresh(result.captions, count, offered, kept) : result.captions).map((caption) => ({ ...caption, wording: wordingIn(options) }));
    if (others && captions.every(kept.holds)) tell("The model found no other captions. Try more Variety or Detail.");
    if (!captions.length) return;
    // The scores and the count in the notes are of all that were asked for.
    const about = known ? { diversity: {}, notes: result.notes.filter((note) => !/^only \d/.test(note)) } : {};
    Object.assign(photo, { suggested: { ...result, ...about, captions, options }, offered: [...offered, ...captions.map(({ text }) => text)] });
    editor.preview(null);
    if (!editor.graph.objects.length && !photo.past.length) editor.adopt(captions[0]);
    this.remember();
  }

  suggestOthers() {
    goOn();
    this.photo.seed += 1;
    this.suggest(true);
  }

  // Suggestions from before the options changed go. A review makes none until it is asked to.
  showOptions() {
    const { photo } = this;
    if (this.options.show(photo)) {
      cancel("captions");
      if (!isSame(photo.suggested?.options, this.options.of(photo, photo.drawing))) photo.suggested = null;
      if (!photo.suggested && (!this.reviews || photo.offered)) this.suggest();
    }
    this.remember();
  }

  applyOptions() {
    goOn();
    const { drawing } = this.photo;
    if (isSame(drawing.wording, this.editor.wordingOf(drawing))) this.showOptions();
    else this.editor.applyOptions();
  }

  async openGraph(file) {
    const { photo } = this;
    if (!photo) return notify(`${file.name}: open the photo of this graph first.`);
    const saved = await post("graphs", file).catch((error) => notify(`${file.name}: ${messageOf(error)}`));
    if (!saved || photo !== this.photo) return undefined;
    const { options, ...graph } = saved;
    return this.editor.change(graph, graph.objects[0].id, { options: options && fromFile(options) });
  }

  travel(direction) {
    const done = direction === "undo" ? "Undid a change to" : "Redid a change to";
    return this.library.history[direction] && this.changeLibrary(done, () => this.library.travel(direction));
  }

  // `work` resolves to the `ids` of the photos that it changed. If that is one photo, a person gets to see it.
  async changeLibrary(done, work) {
    if (this.photo) this.kept.settle();
    goOn();
    const wasInCaptions = byId("kept-card").contains(document.activeElement);
    const { ids, conflicts } = (await this.whileBusy(waitFor("Saving…", work()).catch(report))) ?? {};
    await this.reopen(ids?.length === 1 ? ids[0] : undefined);
    if (wasInCaptions && document.activeElement === document.body) this.kept.focus();
    if (ids) tell(`${done} ${counted(ids.length, "photo")}.`);
    if (conflicts?.length) notify(`Captions that have since been changed elsewhere stay as they are, in ${conflicts.join(", ")}.`);
    this.onLibraryChange?.();
  }

  reopen(key = this.photo?.key) {
    return this.open(this.library.photos.find((photo) => photo.key === key) ?? this.library.photos[0]);
  }
}

export function onFiles(input, take) {
  input.addEventListener("change", () => {
    take([...input.files]);
    input.value = ""; // so that choosing the same file again counts as a change
  });
}
