// The library of photos that a person has dropped on the page. The browser keeps them, and the work on them.

import { post, see } from "./api.js";
import { complain } from "./status.js";

const STORE_VERSION = 1;
const settled = (request) =>
  new Promise((resolve, reject) => Object.assign(request, { onsuccess: () => resolve(request.result), onerror: () => reject(request.error) }));
const warn = (error) => complain(`The browser cannot store your work, so a reload will lose it: ${error?.message}`);

export class Uploads {
  name = "uploads";
  photos = [];
  #files = new Map();
  #past = [];
  #future = [];
  #database;

  async read() {
    try {
      const opening = indexedDB.open("diverse-asg", STORE_VERSION);
      opening.onupgradeneeded = () => ["photos", "files"].forEach((name) => opening.result.createObjectStore(name));
      this.#database = await settled(opening);
      this.photos = await settled(this.#database.transaction("photos").objectStore("photos").getAll());
    } catch (error) {
      warn(error);
    }
  }

  #store(name, change) {
    const transaction = this.#database?.transaction(name, "readwrite");
    if (!transaction) return;
    transaction.onabort = () => warn(transaction.error);
    change(transaction.objectStore(name));
    transaction.commit();
  }

  add(files) {
    const batch = `${Date.now()}-${crypto.randomUUID().slice(0, 8)}`;
    return files.map((file, index) => {
      const key = `${batch}-${String(index).padStart(6, "0")}`; // the store sorts by key
      const photo = { key, name: file.name, captions: [], notes: [], regions: [], seed: 0 };
      this.photos.push(photo);
      this.#files.set(key, file);
      this.#store("files", (files) => files.put(file, key));
      this.remember(photo);
      return photo;
    });
  }

  close(photo) {
    this.photos = this.photos.filter((other) => other !== photo);
    [this.#past, this.#future] = [this.#past, this.#future].map((steps) => steps.filter((step) => step.photo !== photo));
    this.#files.delete(photo.key);
    for (const name of ["photos", "files"]) this.#store(name, (store) => store.delete(photo.key));
  }

  async see({ key }) {
    return post("photos", this.#files.get(key) ?? (await settled(this.#database.transaction("files").objectStore("files").get(key))));
  }

  async open(photo, signal) {
    const isKnown = photo.id && (await fetch(this.preview(photo), { signal }).catch(() => ({}))).ok;
    if (!isKnown) {
      await see(this, photo).catch((error) => {
        if (!photo.width && [413, 422].includes(error.status)) this.close(photo);
        throw new Error(`${photo.name}: ${error.message.replace(/^upload: /, "")}`);
      });
    }
    return photo;
  }

  preview = ({ id }) => `/api/photos/${id}/preview`;

  remember(photo) {
    if (this.photos.includes(photo)) this.#store("photos", (photos) => photos.put(photo, photo.key));
  }

  change(photo, captions) {
    this.#past.push({ photo, captions: photo.captions });
    this.#future = [];
    this.remember(Object.assign(photo, { captions }));
  }

  get history() {
    return { undo: this.#past.length > 0, redo: this.#future.length > 0 };
  }

  // Resolves to the keys of the photos that it changed.
  async travel(direction) {
    const [from, to] = direction === "undo" ? [this.#past, this.#future] : [this.#future, this.#past];
    const { photo, captions } = from.pop();
    to.push({ photo, captions: photo.captions });
    this.remember(Object.assign(photo, { captions }));
    return [photo.key];
  }
}
