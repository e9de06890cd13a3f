// Requests to the server.

import { plain } from "./messages.js";

const tab = tabId();

// Each tab has an undo history of its own. Its id outlasts a reload; a duplicated tab finds the id locked.
async function tabId() {
  const hold = (id) =>
    new Promise((resolve) => {
      const forever = () => new Promise(() => resolve(id));
      navigator.locks.request(id, { signal: AbortSignal.timeout(1000) }, forever).catch(() => resolve(null));
    });
  const id = (sessionStorage.tab && (await hold(sessionStorage.tab))) || crypto.randomUUID();
  if (id !== sessionStorage.tab) await hold(id);
  return (sessionStorage.tab = id);
}

async function call(path, request) {
  const headers = { "X-Tab": await tab, "X-Open-Tabs": (await navigator.locks.query()).held.map(({ name }) => name).join(" ") };
  const response = await fetch(`/api/${path}`, { ...request, headers }).catch((error) => {
    throw request.signal?.aborted ? error : new Error("The server does not answer. Is diverse-asg serve still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? plain(detail) : "The server could not do that. Its terminal may say why.";
  throw Object.assign(new Error(message), { status: response.status });
}

export const get = (path, signal) => call(path, { signal });
export const post = (path, content, signal) =>
  call(path, { method: "POST", body: content instanceof Blob ? content : JSON.stringify(content), signal });

const seeing = new WeakMap();

// Has the model look at a photo. One look serves every request that waits for it, so no newer edit aborts it.
export async function see(library, photo) {
  if (!seeing.has(photo)) seeing.set(photo, library.see(photo).finally(() => seeing.delete(photo)));
  const { id, width, height, graph } = await seeing.get(photo);
  if (photo.width && (width !== photo.width || height !== photo.height)) {
    throw new Error(`The photo is now ${width}x${height}, so its boxes no longer fit. Caption it again with --redo.`);
  }
  Object.assign(photo, { id, width, height, regions: graph.objects });
}

// The server forgets old photos, and all of them when it restarts; the work on them must outlive that.
// `content` gives the request's body, once the photo's regions are known.
export async function ask(library, photo, route, content, signal) {
  const request = () => post(`photos/${photo.id}/${route}`, content(), signal);
  if (!photo.id) await see(library, photo);
  return request().catch(async (error) => {
    if (error.status !== 404) throw error;
    await see(library, photo);
    return request();
  });
}
