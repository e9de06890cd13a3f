// The library of photos that a person has dropped on the page. The browser keeps them, and the work on them.

import { post, see } from "./api.js";
import { lastOwn } from "./drawn.js";
import { messageOf } from "./messages.js";
import { complain, notify } from "./status.js";

const STORE_VERSION = 1;
const MAX_BYTES = 50e6; // the server's limit, past which it drops the connection
const settled = (request) =>
  new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
const warn = () => complain("The browser cannot store your work, so a reload will lose it. Is the disk full, or this window private?");
const drawingKey = (key) => [key, "drawing"]; // the store sorts such keys after those of the photos
// Without its bookmark, which every tab moves.
const ownOf = (photo) => lastOwn(photo) && JSON.stringify({ ...lastOwn(photo), source: undefined });

// Takes a step back, and keeps what another tab has added or dropped since.
function reverted(captions, { before, after }) {
  const among = (list) => (caption) => list.some(({ text }) => text === caption.text);
  const not = (test) => (caption) => !test(caption);
  const dropped = after.filter(not(among(captions)));
  return [...before.filter(not(among(dropped))), ...captions.filter(not(among([...before, ...after])))];
}

export class Uploads {
  id = "uploads";
  photos = [];
  #files = new Map();
  #stored = new Map(); // by key: the last drawing of a person's, as it is in the store
  #past = [];
  #future = [];
  #database;
  #otherTabs = new BroadcastChannel("uploads");

  // All tabs store into one place, so each must know the others' work before it writes. `onNews` is told whose it is.
  listen(onNews) {
    this.#otherTabs.onmessage = ({ data: { isClosed, ...news } }) => {
      const known = this.photos.find(({ key }) => key === news.key);
      if (news.drawing && ownOf(news) === this.#stored.get(news.key)) return;
      if (news.drawing) this.#stored.set(news.key, ownOf(news));
      if (isClosed) this.#forget(known);
      else if (known) Object.assign(known, news);
      else if (news.name) this.photos = [...this.photos, news];
      onNews(known);
    };
  }

  async read() {
    try {
      const opening = indexedDB.open("diverse-asg", STORE_VERSION);
      opening.onupgradeneeded = () => ["photos", "files"].forEach((name) => opening.result.createObjectStore(name));
      this.#database = await settled(opening);
      const records = await settled(this.#database.transaction("photos").objectStore("photos").getAll());
      const byKey = new Map();
      for (const record of records) byKey.set(record.key, { ...byKey.get(record.key), ...record });
      this.photos = [...byKey.values()].filter(({ name }) => name);
      this.#stored = new Map(this.photos.map((photo) => [photo.key, ownOf(photo)]));
    } catch {
      warn();
    }
  }

  #store(name, change) {
    const transaction = this.#database?.transaction(name, "readwrite");
    if (!transaction) return;
    transaction.onabort = warn;
    change(transaction.objectStore(name));
    transaction.commit();
  }

  add(files) {
    const batch = `${Date.now()}-${crypto.randomUUID().slice(0, 8)}`;
    return files.map((file, index) => {
      const key = `${batch}-${String(index).padStart(6, "0")}`; // the store sorts by key
      const photo = { key, name: file.name, captions: [], notes: [], regions: [], seed: 0 };
      this.photos = [...this.photos, photo];
      this.#files.set(key, file);
      this.#store("files", (files) => files.put(file, key));
      this.remember(photo);
      this.#otherTabs.postMessage(photo);
      return photo;
    });
  }

  close(photo) {
    this.#forget(photo);
    for (const name of ["photos", "files"]) this.#store(name, (store) => store.delete(photo.key));
    this.#store("photos", (photos) => photos.delete(drawingKey(photo.key)));
    this.#otherTabs.postMessage({ key: photo.key, isClosed: true });
  }

  #forget(photo) {
    this.photos = this.photos.filter((other) => other !== photo);
    [this.#past, this.#future] = [this.#past, this.#future].map((steps) => steps.filter((step) => step.photo !== photo));
    this.#files.delete(photo?.key);
  }

  async see({ key }) {
    const file = this.#files.get(key) ?? (await settled(this.#database.transaction("files").objectStore("files").get(key)));
    if (file.size > MAX_BYTES) throw Object.assign(new Error(`the page takes files of up to ${MAX_BYTES / 1e6} MB`), { status: 413 });
    return post("photos", file);
  }

  // Resolves to nothing for a file that is refused, which also leaves the library.
  async open(photo, signal) {
    const isKnown = photo.id && (await fetch(this.preview(photo), { signal }).catch(() => ({}))).ok;
    try {
      if (!isKnown) await see(this, photo);
      return photo;
    } catch (error) {
      const message = `${photo.name}: ${messageOf(error)}`;
      if (photo.width || ![413, 422].includes(error.status)) throw new Error(message);
      if (this.photos.includes(photo)) notify(message);
      return this.close(photo);
    }
  }

  preview = ({ id }) => `/api/photos/${id}/preview`;

  // A person's drawing has a record of its own, which only the tab that changes it writes.
  remember(photo) {
    if (!this.photos.includes(photo)) return;
    const { key, drawing, past, future } = photo;
    this.#store("photos", (photos) => photos.put(photo, key));
    if (ownOf(photo) === this.#stored.get(key)) return;
    this.#stored.set(key, ownOf(photo));
    this.#store("photos", (photos) => photos.put({ key, drawing, past, future }, drawingKey(key)));
    this.#otherTabs.postMessage({ key, drawing, past, future });
  }

  #keep(photo, captions) {
    this.remember(Object.assign(photo, { captions }));
    this.#otherTabs.postMessage({ key: photo.key, captions });
  }

  change(photo, captions) {
    this.#past.push({ photo, before: photo.captions, after: captions });
    this.#future = [];
    this.#keep(photo, captions);
  }

  get history() {
    return { undo: this.#past.length > 0, redo: this.#future.length > 0 };
  }

  // Resolves to the `ids` of the photos that it changed.
  async travel(direction) {
    const [from, to] = direction === "undo" ? [this.#past, this.#future] : [this.#future, this.#past];
    const step = from.pop();
    const [{ photo }, after] = [step, reverted(step.photo.captions, step)];
    to.push({ photo, before: photo.captions, after });
    this.#keep(photo, after);
    return { ids: [photo.key] };
  }
}
