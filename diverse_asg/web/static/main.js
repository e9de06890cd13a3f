// The page's state, and its talk with the server.

import { byId, html, replaceContent } from "./dom.js";
import * as edit from "./graph.js";
import { captionRows, confidence, nodeRows, words } from "./panels.js";
import { Picture } from "./picture.js";

const MAX_NODES = 64;
const state = { photo: null, file: null, graph: edit.EMPTY, past: [], future: [], selected: null, seed: 0 };
const latest = {};

function tell(message, isError = false) {
  byId("status").textContent = message;
  byId("status").classList.toggle("error", isError);
}

async function post(path, body, signal) {
  const response = await fetch(`/api/photos${path}`, { method: "POST", body, signal }).catch(() => {
    throw new Error("The server does not answer. Is diverse-asg serve still running?");
  });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status });
  return content;
}

// The server forgets old photos, and all of them when it restarts; the graph must outlive that.
async function ask(route, content, signal) {
  const { photo, file } = state;
  const send = () => post(`/${photo.id}/${route}`, JSON.stringify(content), signal);
  return send().catch(async (error) => {
    if (error.status !== 404) throw error;
    // One upload serves every request that waits for it, so no newer edit aborts it.
    photo.uploading ??= post("", file).finally(() => delete photo.uploading);
    photo.id = (await photo.uploading).id;
    return send();
  });
}

// Aborts the last request of this kind, so that the server drops it.
// Resolves to nothing if the new one fails, or is aborted in its turn.
async function newest(kind, request) {
  latest[kind]?.abort();
  latest[kind] = new AbortController();
  const { signal } = latest[kind];
  const answer = await request(signal).catch((error) => void (signal.aborted || tell(error.message, true)));
  return signal.aborted ? undefined : answer;
}

async function show() {
  const { graph, selected } = state;
  picture.show(graph, selected, true);
  replaceContent(byId("nodes"), nodeRows(graph, state.photo.graph, selected, actions));
  const enabled = { undo: state.past, redo: state.future, clear: graph.objects, save: graph.objects };
  for (const [id, items] of Object.entries(enabled)) byId(id).disabled = !items.length;
  const caption = await newest("say", async (signal) => (graph.objects.length ? ask("say", graph, signal) : { alignment: [] }));
  if (!caption) return;
  byId("spoken").replaceChildren(...words(caption));
  byId("spoken-confidence").replaceChildren(...confidence(caption));
}

function change(graph, selected = state.selected) {
  if (graph.objects.reduce((count, entry) => count + 1 + entry.attributes, graph.relations.length) > MAX_NODES) {
    return tell(`A graph can have at most ${MAX_NODES} boxes, attributes and arrows.`, true);
  }
  if (JSON.stringify(graph) !== JSON.stringify(state.graph)) {
    Object.assign(state, { past: [...state.past, state.graph], future: [], graph });
  }
  state.selected = selected;
  tell(state.file.name);
  show();
}

function travel(from, to) {
  if (!from.length) return;
  to.push(state.graph);
  state.graph = from.pop();
  show();
}

const actions = {
  pick(id, box, linking) {
    const graph = edit.addObject(state.graph, id, box);
    change(linking && edit.position(graph, state.selected) >= 0 ? edit.link(graph, state.selected, id) : graph, id);
  },
  draw: (box, linking) => actions.pick(edit.freshId(state.graph), box, linking),
  remove: (id) => change(edit.removeObject(state.graph, id)),
  addAttributes: (id, count) => change(edit.addAttributes(state.graph, id, count), id),
  nudge: (id, direction, resize) => change(edit.nudge(state.graph, id, direction, resize, state.photo), id),
  link: (subject, object) => change(edit.link(state.graph, subject, object)),
  unlink: (subject, object) => change(edit.unlink(state.graph, subject, object)),
  adopt: ({ graph }) => change(graph, graph.objects[0].id),
  preview: (caption) => (caption ? picture.show(caption.graph, null, false) : picture.show(state.graph, state.selected, true)),
};
const picture = new Picture(byId("picture"), actions);

async function suggest() {
  const options = { seed: state.seed, diversity: Number(byId("diversity").value), detail: byId("detail").value };
  const result = await newest("captions", (signal) => ask("captions", options, signal));
  if (!result) return undefined;
  byId("captions").replaceChildren(...captionRows(result.captions, actions));
  const { div1, div2, self_cider } = result.diversity;
  byId("scores").textContent = `Div-1 ${div1.toFixed(2)} · Div-2 ${div2.toFixed(2)} · Self-CIDEr ${self_cider?.toFixed(2) ?? "–"}`;
  byId("notes").replaceChildren(...result.notes.map((note) => html("li", {}, `Note: ${note}`)));
  return result;
}

async function open(file) {
  if (!file) return;
  tell(`Looking at ${file.name}…`);
  const photo = await newest("photo", (signal) => post("", file, signal));
  if (!photo) return;
  Object.assign(state, { photo, file, graph: edit.EMPTY, past: [], future: [], selected: null, seed: 0 });
  picture.open(photo);
  for (const id of ["captions", "notes", "scores", "spoken-confidence"]) byId(id).replaceChildren();
  byId("welcome").hidden = true;
  byId("workspace").hidden = false;
  tell(file.name);
  show();
  const result = await suggest();
  if (result && state.graph === edit.EMPTY) actions.adopt(result.captions[0]);
}

function save() {
  const href = URL.createObjectURL(new Blob([JSON.stringify(state.graph, null, 1)], { type: "application/json" }));
  html("a", { href, download: `${state.file.name.replace(/\.[^.]*$/, "")}.graph.json` }).click();
  URL.revokeObjectURL(href);
}

function addBox() {
  const { width, height } = state.photo;
  actions.draw(edit.rounded([width * 0.35, height * 0.35, width * 0.65, height * 0.65]), false);
  byId("picture").querySelector(".selected")?.focus();
}

const clicks = {
  choose: () => byId("file").click(),
  welcome: () => byId("file").click(),
  add: addBox,
  undo: () => travel(state.past, state.future),
  redo: () => travel(state.future, state.past),
  clear: () => change(edit.EMPTY),
  again() {
    state.seed += 1;
    suggest();
  },
  save,
};
for (const [id, listener] of Object.entries(clicks)) byId(id).addEventListener("click", listener);
for (const id of ["diversity", "detail"]) byId(id).addEventListener("change", suggest);
byId("file").addEventListener("change", ({ target }) => {
  open(target.files[0]);
  target.value = ""; // so that choosing the same file again counts as a change
});
document.addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
  event.preventDefault();
  clicks[event.shiftKey ? "redo" : "undo"]();
});
document.addEventListener("paste", (event) => open(event.clipboardData.files[0]));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") open(event.dataTransfer.files[0]);
  });
}
