// What only a review has: marking photos as done, search and replace, and changes that could not be saved.

import { byId, onClicks } from "./dom.js";
import { isTyping, onKey, unlessTyped } from "./keys.js";
import { isSame } from "./options.js";
import { counted } from "./photos.js";
import { Results } from "./results.js";
import { cancel, goOn, newest, notify, report, tell, waitFor } from "./status.js";
import { Workspace } from "./workspace.js";

export async function startReview() {
  const library = new Results(showSaving);
  await waitFor("Reading the results…", library.read());
  const workspace = new Workspace(library, true, search);
  const { kept, list } = workspace;
  const query = () => ({ find: byId("find").value, whole_words: byId("whole-words").checked, match_case: byId("match-case").checked });

  function showSaving() {
    const { failure, unsaved } = library;
    byId("unsaved").hidden = !failure;
    if (!failure) recount().catch(report);
    if (!failure) return tell(list.listed.every(({ reviewed }) => reviewed) && !list.matches ? "Saved. Every photo is reviewed." : "Saved.");
    byId("unsaved-cause").textContent = `Not saved. ${failure.replace(/[^.?]$/, "$&.")} Waiting: ${counted(unsaved.length, "change")}.`;
    byId("discard").textContent = `Discard those to ${unsaved[0].photo.name}`;
    return tell("");
  }

  async function recover(how) {
    goOn();
    await waitFor("Reading the results…", how()).catch(report);
    showSaving();
    await workspace.reopen();
  }

  // `letter` is the event of the key K, which may also be the first of a word.
  async function approve(letter) {
    if (workspace.isBusy || !workspace.photo || !workspace.mayLeave()) return;
    kept.settle();
    const { photo } = workspace;
    if (letter) unlessTyped(letter, photo.reviewed ? () => workspace.open(photo) : () => workspace.travel("undo"));
    if (!photo.reviewed) kept.change(kept.slots());
    if (list.index < list.listed.length - 1) return list.step(1);
    const left = list.listed.filter(({ reviewed }) => !reviewed);
    await Promise.all([library.saved(), left.length && workspace.choose(left[0])]);
    if (library.failure || list.key !== (left[0] ?? photo).key) return;
    if (left.length) tell(`${counted(left.length, "photo")} ${left.length === 1 ? "is" : "are"} still unreviewed.`);
    else tell(`Every photo ${list.matches ? "that was found " : ""}is reviewed.`);
  }

  // Shows what another tab or an editor has done to the open photo.
  async function refresh() {
    const { photo } = workspace;
    if (!photo || workspace.isBusy) return;
    await library.refresh(photo);
    workspace.takeInChanges(photo);
  }

  // The list stays as it is, so that a person can work through it.
  async function recount() {
    const asked = query();
    const found = asked.find && (await library.search(asked));
    if (isSame(asked, query())) showFound(found);
  }

  function showFound(found) {
    byId("found").textContent = found ? `${counted(found.captions, "caption")} in ${counted(found.keys.size, "photo")}` : "";
    byId("replace-all").disabled = !found?.captions;
  }

  async function search() {
    cancel("search");
    const found = byId("find").value ? await newest("search", "Searching…", (signal) => library.search(query(), signal)) : null;
    if (found === undefined) return;
    list.matches = found?.keys;
    showFound(found);
    list.show();
    await refresh().catch(report);
  }

  async function replaceAll() {
    if (!byId("find").value || workspace.isBusy) return;
    const replacement = { ...query(), replace: byId("replacement").value };
    await workspace.changeLibrary("Changed the captions of", async () => {
      const answer = await library.replace(replacement);
      byId("find").value = "";
      return answer;
    });
  }

  onClicks({ approve, "replace-all": replaceAll, retry: () => recover(() => library.retry()), discard: () => recover(() => library.discardFirst()) });
  byId("reviewed").addEventListener("change", ({ target }) => kept.change(kept.slots(), target.checked));
  for (const id of ["find", "whole-words", "match-case"]) byId(id).addEventListener("input", search);
  byId("search").addEventListener("keydown", (event) => event.target.matches("input") && onKey(event, { Escape: () => kept.focus() }));
  byId("find").addEventListener("keydown", (event) => onKey(event, { Enter: () => list.listed.length && workspace.choose(list.listed[0]).then(() => kept.focus()) }));
  byId("replacement").addEventListener("keydown", (event) => onKey(event, { Enter: replaceAll }));
  document.addEventListener("keydown", (event) => onKey(event, { "Ctrl+Enter": () => approve(), ...(!isTyping(event) && { k: approve, "/": () => byId("find").select() }) }));
  window.addEventListener("focus", () => library.saved().then(() => library.read()).then(search, report));

  byId("side").prepend(byId("kept-card"));
  byId("redo-captions").after(byId("download"));
  document.title = `${library.name} · diverse-asg`;
  const { photos } = library;
  await workspace.open(photos.find(({ key }) => `#${key}` === location.hash) ?? photos.find(({ reviewed }) => !reviewed) ?? photos[0]);
  return { workspace, openPhotos: () => notify("This page reviews a file of results. Add photos to it with diverse-asg caption.") };
}
