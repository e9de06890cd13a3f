// What only a review has: marking photos as done, search and replace, and changes that could not be saved.

import { byId, isTyping, onClicks, onKey } from "./dom.js";
import { counted } from "./photos.js";
import { Results } from "./results.js";
import { cancel, complain, goOn, newest, report, tell, waitFor } from "./status.js";
import { Workspace } from "./workspace.js";

export async function startReview() {
  const library = new Results(showSaving);
  await waitFor("Reading the results…", library.read());
  const workspace = new Workspace(library, true);
  const { kept, list } = workspace;
  const query = () => ({ find: byId("find").value, whole_words: byId("whole-words").checked, match_case: byId("match-case").checked });

  function showSaving() {
    const { failure, unsaved } = library;
    byId("unsaved").hidden = !failure;
    if (!failure && byId("find").value) library.search(query()).then(showFound, () => {});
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

  function approve() {
    if (workspace.isBusy || !workspace.mayLeave()) return;
    kept.settle();
    if (!workspace.photo.reviewed) kept.change(kept.slots());
    if (list.index === list.listed.length - 1) tell("This is the last photo.");
    else list.step(1);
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
  }

  async function replaceAll() {
    const replacement = { ...query(), replace: byId("replacement").value };
    await workspace.changeLibrary("Changed the captions of", () => library.replace(replacement));
    byId("find").value = "";
    search();
  }

  onClicks({ approve, "replace-all": replaceAll, retry: () => recover(() => library.retry()), discard: () => recover(() => library.discardFirst()) });
  byId("reviewed").addEventListener("change", ({ target }) => kept.change(kept.slots(), target.checked));
  for (const id of ["find", "whole-words", "match-case"]) byId(id).addEventListener("input", search);
  byId("search").addEventListener("keydown", (event) => event.target.matches("input") && onKey(event, { Escape: () => kept.focus() }));
  byId("find").addEventListener("keydown", (event) => onKey(event, { Enter: () => list.listed.length && workspace.choose(list.listed[0]).then(() => kept.focus()) }));
  document.addEventListener("keydown", (event) => onKey(event, { "Ctrl+Enter": approve, ...(!isTyping(event) && { k: approve, "/": () => byId("find").select() }) }));

  byId("side").prepend(byId("kept-card"));
  document.title = `${library.name} · diverse-asg`;
  const { photos } = library;
  await workspace.open(photos.find(({ key }) => `#${key}` === location.hash) ?? photos.find(({ reviewed }) => !reviewed) ?? photos[0]);
  return { workspace, openPhotos: () => complain("This page reviews a file of results. Add photos to it with diverse-asg caption.") };
}
