// The open photo, and how the parts of the page work together on it. `library` is `Uploads` or `Results`.

import { ask, post } from "./api.js";
import { byId, isTyping, onClicks, onKey, render } from "./dom.js";
import { Editor } from "./editor.js";
import { Kept } from "./kept.js";
import { messageOf } from "./messages.js";
import { allOptions, isSame, Options, wording } from "./options.js";
import { counted, PhotoList } from "./photos.js";
import { cancel, complain, goOn, newest, report, tell, waitFor } from "./status.js";
import { fresh, noteRows, showSuggestions } from "./suggestions.js";

const MAX_CAPTIONS = 200;

export class Workspace {
  photo = null;
  isBusy = false; // a photo is on its way, so the keys must not act on the one that is still shown

  constructor(library, reviews) {
    Object.assign(this, { library, reviews });
    const say = (photo, content, signal) => ask(library, photo, "say", content, signal);
    this.editor = new Editor({ say, onDrawing: () => this.remember(), onPreview: () => this.photo && this.showCaptions() });
    this.kept = new Kept(library, this.editor, () => this.show());
    this.list = new PhotoList(library, (entry) => this.choose(entry));
    const subjectKeys = () => (reviews ? [this.photo] : library.photos).map(({ key }) => key);
    this.options = new Options(library, subjectKeys, () => this.applyOptions());
    onClicks({
      again: () => this.suggestOthers(),
      "undo-captions": () => this.travel("undo"),
      "redo-captions": () => this.travel("redo"),
      "open-graph": () => byId("graph-file").click(),
    });
    onFiles(byId("graph-file"), ([file]) => this.openGraph(file));
    document.addEventListener("keydown", (event) => this.photo && onKey(event, this.keys(event)));
    const wouldLose = () => this.kept.hasDraft || library.unsaved?.length || (reviews && this.photo && this.editor.unsettled);
    window.addEventListener("beforeunload", (event) => wouldLose() && event.preventDefault());
  }

  keys(event) {
    if (isTyping(event)) return {};
    const isAboutCaptions = this.reviews ? !byId("editor").contains(event.target) : byId("kept-card").contains(event.target);
    const travel = (direction) => this.isBusy || (isAboutCaptions && !this.editor.hidesOwn ? this : this.editor).travel(direction);
    const history = { "Ctrl+z": () => travel(event.shiftKey ? "redo" : "undo"), "Ctrl+y": () => travel("redo") };
    if (byId("editor").contains(event.target)) {
      return { ...history, Escape: () => this.kept.focus(), r: () => byId("replace-spoken").click(), a: () => byId("keep-spoken").click() };
    }
    return {
      ...history,
      ArrowLeft: () => this.list.step(-1),
      ArrowRight: () => this.list.step(1),
      a: () => (this.isBusy ? (this.wantsField = true) : this.kept.field.focus()),
      g: () => this.editor.focus(),
    };
  }

  // In a review, only kept captions are saved.
  mayLeave() {
    const drawing = this.reviews && this.photo && !this.isBusy && this.editor.unsettled;
    if (!drawing) return true;
    const words = drawing.caption ? `: “${drawing.caption.text}”` : "";
    return (drawing.isSettled = confirm(`You have not kept the caption of your graph${words}. Go on without it?`));
  }

  async choose(entry) {
    if (entry.key !== this.photo?.key && !this.mayLeave()) return this.list.show();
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
    if (photo && this.wantsField) this.kept.field.focus(); // A was pressed early, and a caption's letters will follow
    if (isLatest) this.wantsField = false;
    return Boolean(photo);
  }

  take(photo) {
    cancel("captions");
    this.photo = photo;
    history.replaceState(null, "", `#${photo.key}`);
    this.options.open(photo);
    this.kept.open(photo);
    this.editor.open(photo, this.library.preview(photo));
    this.refreshSuggestions();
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

  // With `others`, it asks for as many more as it will leave out.
  async suggest(others = false) {
    const [{ photo, editor, kept }, options, words] = [this, allOptions(), wording()];
    const [count, offered] = [options.n ?? 10, others ? (photo.offered ?? []) : []];
    const known = others ? new Set([...offered, ...photo.captions.map(({ text }) => text)]).size : 0;
    const n = count < 1 ? count : Math.max(count, Math.min(count + known, MAX_CAPTIONS));
    const result = await newest("captions", "Writing captions…", (signal) => ask(this.library, photo, "captions", { ...options, n, seed: photo.seed }, signal));
    if (!result) return;
    const captions = (others ? fresh(result.captions, count, offered, kept) : result.captions).map((caption) => ({ ...caption, wording: words }));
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
  refreshSuggestions() {
    const { photo } = this;
    if (isSame(photo.suggested?.options, allOptions())) return;
    photo.suggested = null;
    this.showCaptions();
    if (!this.reviews || photo.offered) this.suggest();
  }

  applyOptions() {
    goOn();
    if (!isSame(this.photo.drawing.wording, wording())) this.editor.applyOptions();
    this.refreshSuggestions();
  }

  async openGraph(file) {
    const { photo } = this;
    if (!photo) return complain(`${file.name}: open the photo of this graph first.`);
    const saved = await post("graphs", file).catch((error) => complain(`${file.name}: ${messageOf(error)}`));
    if (!saved || photo !== this.photo) return undefined;
    const { options, ...graph } = saved;
    if (options) this.options.take(options);
    this.editor.change(graph, graph.objects[0].id);
    return this.refreshSuggestions();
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
    const keys = await waitFor("Saving…", work()).catch(report);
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
