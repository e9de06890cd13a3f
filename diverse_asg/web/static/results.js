// The library of a results file. A change shows at once, and waits in a queue until the server has written it.

import { get, post } from "./api.js";
import { messageOf } from "./messages.js";
import { wordingIn } from "./options.js";
import { waitFor } from "./status.js";

export class Results {
  photos = [];
  unsaved = [];
  failure = null; // why the queue has stopped
  history = { undo: false, redo: false };
  #saving = null;
  #work = new Map(); // by key: what this tab has drawn and been offered, which outlasts opening a photo anew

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
    const waiting = new Map(this.unsaved.map(({ photo, reviewed }) => [photo.key, reviewed]));
    Object.assign(this, { name: file, photos: photos.map(({ id, ...photo }) => ({ ...photo, key: id, reviewed: waiting.get(id) ?? photo.reviewed })) });
  }

  async open({ key }, signal) {
    const waiting = this.unsaved.find(({ photo }) => photo.key === key);
    if (waiting) return waiting.photo;
    const { id, captions, ...result } = await get(`review/photos/${key}`, signal);
    const regions = new Map(captions.flatMap(({ graph }) => graph.objects).map((entry) => [String(entry.box), entry]));
    const [drawing, wording] = [JSON.parse(sessionStorage.getItem(this.#drawingKey(result.name))), wordingIn(result.settings)];
    const work = { seed: result.settings?.seed ?? 0, ...this.#work.get(key), drawing };
    return { ...result, ...work, key, captions: captions.map((caption) => ({ ...caption, wording })), regions: [...regions.values()] };
  }

  see = ({ key }) => post(`review/photos/${key}/see`, {});
  preview = ({ key, name }) => `/api/review/photos/${key}/preview?${new URLSearchParams({ of: name })}`;
  #drawingKey = (name) => `drawing 1 ${this.name} ${name}`;

  // Only a graph that is not among the photo's captions needs keeping.
  remember(photo) {
    const { drawing, captions, past, future, seed, suggested, offered } = photo;
    if (past?.length || offered) this.#work.set(photo.key, { past, future, seed, suggested, offered });
    const isOwn = drawing?.isOwn && drawing.graph.objects.length && !captions.some(({ text }) => text === drawing.caption?.text);
    if (isOwn) sessionStorage.setItem(this.#drawingKey(photo.name), JSON.stringify(drawing));
    else sessionStorage.removeItem(this.#drawingKey(photo.name));
  }

  change(photo, captions, slots, reviewed = true) {
    Object.assign(photo, { captions, reviewed });
    Object.assign(this.photos.find(({ key }) => key === photo.key) ?? {}, { reviewed });
    this.history = { undo: true, redo: false };
    this.unsaved.push({ photo, slots, reviewed });
    if (this.failure) this.onSaving();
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
        const change = { revision: photo.revision, captions: slots.map((slot) => ({ ...slot, caption: slot.caption && { ...slot.caption, wording: undefined } })), reviewed };
        photo.revision = (await this.#note(post(`review/photos/${photo.key}`, change))).revision;
        this.unsaved.shift();
      }
    } catch (error) {
      this.failure = messageOf(error);
    }
    this.#saving = null;
  }

  // Reads the file again. A waiting change then goes through, unless its own photo has been changed.
  async retry() {
    await this.read();
    this.failure = null;
    this.#save();
    await this.#saving;
  }

  async discardFirst() {
    await this.#saving;
    this.unsaved = this.unsaved.filter(({ photo }) => photo !== this.unsaved[0].photo);
    if (!this.unsaved.length) this.failure = null;
    await this.retry();
  }

  async #afterSaving(route, content) {
    await this.#saving;
    if (this.failure) throw new Error("Save or discard the waiting changes first.");
    try {
      return (await this.#note(post(`review/${route}`, content))).ids;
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
    const { ids, captions } = await post("review/search", query, signal);
    return { keys: new Set(ids), captions };
  }
}
