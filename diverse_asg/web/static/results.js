// The library of a results file. A change shows at once, and waits in a queue until the server has written it.

import { get, post } from "./api.js";
import { waitFor } from "./status.js";

export class Results {
  photos = [];
  unsaved = [];
  failure = null; // why the queue has stopped
  history = { undo: false, redo: false };
  #saving = null;

  constructor(onSaving) {
    this.onSaving = onSaving;
  }

  async #note(request) {
    const answer = await request;
    this.history = { undo: answer.can_undo || this.unsaved.length > 0, redo: answer.can_redo };
    return answer;
  }

  async read() {
    const { file, photos } = await this.#note(get("review"));
    Object.assign(this, { name: file, photos: photos.map((photo) => ({ ...photo, key: String(photo.line) })) });
  }

  async open({ key }, signal) {
    const waiting = this.unsaved.find(({ photo }) => photo.key === key);
    if (waiting) return waiting.photo;
    const result = await get(`review/photos/${key}`, signal);
    const regions = new Map(result.captions.flatMap(({ graph }) => graph.objects).map((entry) => [String(entry.box), entry]));
    const drawing = JSON.parse(sessionStorage.getItem(this.#drawingKey(result)));
    return { ...result, key, regions: [...regions.values()], seed: 0, drawing };
  }

  see = ({ key }) => post(`review/photos/${key}/see`, {});
  preview = ({ key, name }) => `/api/review/photos/${key}/preview?${new URLSearchParams({ of: name })}`;
  #drawingKey = ({ name }) => `drawing 1 ${this.name} ${name}`;

  // Only a graph that is not among the photo's captions needs keeping.
  remember(photo) {
    const { drawing, captions } = photo;
    const isOwn = drawing?.graph.objects.length && !captions.some(({ text }) => text === drawing.caption?.text);
    if (isOwn) sessionStorage.setItem(this.#drawingKey(photo), JSON.stringify(drawing));
    else sessionStorage.removeItem(this.#drawingKey(photo));
  }

  change(photo, captions, slots, reviewed = true) {
    Object.assign(photo, { captions, reviewed });
    Object.assign(this.photos.find(({ key }) => key === photo.key) ?? {}, { reviewed });
    this.history = { undo: true, redo: false };
    this.unsaved.push({ photo, slots, reviewed });
    this.#save();
  }

  #save() {
    if (this.failure || !this.unsaved.length) return;
    this.#saving ??= waitFor("Saving…", this.#drain()).then(this.onSaving);
  }

  async #drain() {
    try {
      while (this.unsaved.length) {
        const { photo, slots, reviewed } = this.unsaved[0];
        const change = { revision: photo.revision, captions: slots, reviewed };
        photo.revision = (await this.#note(post(`review/photos/${photo.key}`, change))).revision;
        this.unsaved.shift();
      }
    } catch (error) {
      this.failure = error.message;
    }
    this.#saving = null;
  }

  // Reads the file again. A waiting change then goes through, unless its own photo's line has changed.
  async retry() {
    await this.read();
    this.failure = null;
    this.#save();
    await this.#saving;
  }

  async discardFirst() {
    const [{ photo }] = this.unsaved;
    this.unsaved = this.unsaved.filter((change) => change.photo !== photo);
    await this.retry();
  }

  async #afterSaving(route, content) {
    await this.#saving;
    if (this.failure) throw new Error("Save or discard the waiting changes first.");
    try {
      return (await this.#note(post(`review/${route}`, content))).lines.map(String);
    } catch (error) {
      if (error.status === 409) error.message += ". Nothing was written.";
      throw error;
    } finally {
      await this.read();
    }
  }

  // These two resolve to the keys of the photos that they changed.
  travel = (direction) => this.#afterSaving(direction, {});
  replace = (replacement) => this.#afterSaving("replace", replacement);

  async search(query, signal) {
    await this.#saving;
    const { lines, captions } = await post("review/search", query, signal);
    return { keys: new Set(lines.map(String)), captions };
  }
}
