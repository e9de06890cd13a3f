// The talk with the server.

async function call(path, request) {
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Error("The server does not answer. Is diverse-asg serve still running?");
  });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: `The server failed with status ${response.status}.` }));
  throw Object.assign(new Error(detail), { status: response.status });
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
export async function ask(library, photo, route, content, signal) {
  const send = () => post(`photos/${photo.id}/${route}`, content, signal);
  if (!photo.id) await see(library, photo);
  return send().catch(async (error) => {
    if (error.status !== 404) throw error;
    await see(library, photo);
    return send();
  });
}
