// What only the page without results has: opening and closing photos.

import { byId, onClicks } from "./dom.js";
import { unsettled } from "./drawn.js";
import { cancel, goOn } from "./status.js";
import { Uploads } from "./uploads.js";
import { onFiles, Workspace } from "./workspace.js";

export async function startDrawing() {
  const library = new Uploads();
  await library.read();
  const workspace = new Workspace(library, false);

  // A file that is no picture leaves the library, and the next one is tried.
  async function openPhotos(files) {
    for (const photo of library.add(files)) {
      await workspace.open(photo);
      if (library.photos.includes(photo)) return;
    }
  }

  function close() {
    const { photo, list, kept } = workspace;
    const { index } = list;
    kept.settle();
    const work = [photo.captions.length && "the captions that you kept", unsettled(photo) && "the graph that you drew"].filter(Boolean);
    if (work.length && !confirm(`Close ${photo.name}, and forget ${work.join(" and ")}?`)) return;
    library.close(photo);
    workspace.options.setSubject(photo, undefined);
    leave(index);
  }

  function leave(index) {
    goOn();
    ["say", "captions"].forEach(cancel);
    workspace.photo = null;
    workspace.show();
    workspace.list.goTo(index);
  }

  library.listen((photo) => {
    if (!library.photos.includes(workspace.photo)) return workspace.isBusy || leave(0);
    return workspace.takeInChanges(photo);
  });
  onClicks({ choose: () => byId("file").click(), welcome: () => byId("file").click(), close });
  onFiles(byId("file"), (files) => {
    goOn();
    openPhotos(files);
  });
  const last = library.photos.find(({ key }) => `#${key}` === location.hash) ?? library.photos.at(-1);
  if (last) workspace.open(last);
  else workspace.show();
  return { workspace, openPhotos };
}
