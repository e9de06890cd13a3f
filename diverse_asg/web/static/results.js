// The library of a results file. A change shows at once, and waits in a queue until the server has written it.

import { get, post } from "./api.js";
import { unsettled } from "./drawn.js";
import { messageOf } from "./messages.js";
import { isSame, wordingIn } from "./options.js";
import { waitFor } from "./status.js";

const textsOf = (captions) => captions.map(({ text }) => text);

export class Results {
  photos = [];
  unsaved = [];
  failure = null; // why the queue has stopped
  history = { undo: false, redo: false };
  #saving = null;
  #changeCount = 0;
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
    const changeCount = this.#changeCount;
    const { id, file, photos } = await this.#note(get("review"));
    if (changeCount !== this.#changeCount) return; // the list is older than the last change
    const waiting = new Map(this.unsaved.map(({ photo, reviewed }) => [photo.key, reviewed]));
    Object.assign(this, { id, name: file, photos: photos.map(({ id: key, ...photo }) => ({ ...photo, key, reviewed: waiting.get(key) ?? photo.reviewed })) });
  }

  async #fetch(key, signal) {
    const { id, captions, ...result } = await get(`review/photos/${key}`, signal);
    const wording = wordingIn(result.settings);
    return { ...result, key, captions: captions.map((caption) => ({ ...caption, wording })) };
  }

  async open({ key }, signal) {
    const waiting = this.unsaved.find(({ photo }) => photo.key === key);
    if (waiting) return waiting.photo;
    const result = await this.#fetch(key, signal);
    const regions = new Map(result.captions.flatMap(({ graph }) => graph.objects).map((entry) => [String(entry.box), entry]));
    const drawing = JSON.parse(sessionStorage.getItem(this.#drawingKey(result.name)));
    return { ...result, seed: result.settings?.seed ?? 0, ...this.#work.get(key), drawing, regions: [...regions.values()] };
  }

  // Takes in what others have done to the open photo, unless this tab has changed something meanwhile.
  async refresh(photo) {
    await this.#saving;
    const changeCount = this.#changeCount;
    const { revision, captions, reviewed, notes } = await this.#fetch(photo.key);
    if (changeCount === this.#changeCount && !this.unsaved.length) Object.assign(photo, { revision, captions, reviewed, notes });
  }

  see = ({ key }) => post(`review/photos/${key}/see`, {});
  preview = ({ key, name }) => `/api/review/photos/${key}/preview?${new URLSearchParams({ of: name })}`;
  #drawingKey = (name) => `drawing 1 ${this.name} ${name}`;

  // A photo opens with an unsettled drawing, or else with its first caption. A settled one is then an Undo away.
  remember(photo) {
    const { drawing, future, seed, suggested, offered } = photo;
    const pending = unsettled(photo);
    const past = drawing.isOwn && !pending ? [...photo.past, drawing] : photo.past;
    if (past.length || future.length || offered) this.#work.set(photo.key, { past, future, seed, suggested, offered });
    if (pending) sessionStorage.setItem(this.#drawingKey(photo.name), JSON.stringify(pending));
    else sessionStorage.removeItem(this.#drawingKey(photo.name));
  }

  change(photo, captions, slots, reviewed = true) {
    Object.assign(photo, { captions, reviewed });
    Object.assign(this.photos.find(({ key }) => key === photo.key) ?? {}, { reviewed });
    this.history = { undo: true, redo: false };
    this.#changeCount += 1;
    this.unsaved.push({ photo, captions, slots, reviewed });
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
        await this.#write(this.unsaved[0]);
        this.unsaved.shift();
      }
    } catch (error) {
      this.failure = messageOf(error);
    }
    this.#saving = null;
  }

  async #write({ photo, captions, slots, reviewed }) {
    const send = (revision, list) => this.#note(post(`review/photos/${photo.key}`, { revision, captions: list, reviewed }));
    const bare = slots.map((slot) => ({ ...slot, caption: slot.caption && { ...slot.caption, wording: undefined } }));
    const answer = await send(photo.revision, bare).catch(async (error) => {
      // The captions may already be as wanted: from a save whose answer was lost, or by the same change elsewhere.
      const stored = error.status === 409 && (await this.#fetch(photo.key).catch(() => null));
      if (!stored || stored.revision === photo.revision || !isSame(textsOf(stored.captions), textsOf(captions))) throw error;
      return send(stored.revision, captions.map((_, was) => ({ was })));
    });
    photo.revision = answer.revision;
  }

  saved = async () => this.#saving;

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
      return await this.#note(post(`review/${route}`, content));
    } catch (error) {
      if (error.status === 409) error.message += ". Nothing was written.";
      throw error;
    } finally {
      await this.read();
    }
  }

  // These two resolve to the `ids` of the photos that they changed, and any `conflicts`.
  travel = (direction) => this.#afterSaving(direction, {});
  replace = (replacement) => this.#afterSaving("replace", replacement);

  async search(query, signal) {
    await this.#saving;
    const { ids, captions } = await post("review/search", query, signal);
    return { keys: new Set(ids), captions };
  }
}
