// Starts the page in the server's mode, and takes the files that are dropped or pasted on it.

import { get } from "./api.js";
import { ignoreSecondClicks } from "./dom.js";
import { startDrawing } from "./drawing.js";
import { startReview } from "./review.js";
import { goOn, report } from "./status.js";

async function start() {
  const { review } = await get("mode");
  document.body.dataset.mode = review ? "review" : "drawing";
  const { workspace, openPhotos } = await (review ? startReview() : startDrawing());

  async function take(files) {
    if (!files.length) return;
    goOn();
    const graphs = files.filter(({ name }) => /\.json$/i.test(name));
    if (graphs.length < files.length) await openPhotos(files.filter((file) => !graphs.includes(file)));
    for (const file of graphs) await workspace.openGraph(file);
  }

  document.addEventListener("paste", (event) => take([...event.clipboardData.files]));
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dragging", type === "dragover");
      if (type === "drop") take([...event.dataTransfer.files]);
    });
  }
}

ignoreSecondClicks();
start().catch(report);
