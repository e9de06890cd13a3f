// The list of photos. It draws one page of them, however many there are.

import { clamp } from "./boxes.js";
import { percent } from "./caption.js";
import { byId, html, onClicks, render } from "./dom.js";

const PAGE = 100;
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

const labels = new WeakMap(); // by list of photos

// The shortest end of each path that tells it from the others. Photos of one name are numbered.
function labelsOf(photos) {
  if (labels.has(photos)) return labels.get(photos);
  const ends = (name) => name.split(/[\\/]/).map((_, at, parts) => parts.slice(-at - 1).join("/"));
  const [counts, seen] = [new Map(), new Map()];
  for (const end of [...new Set(photos.map(({ name }) => name))].flatMap(ends)) counts.set(end, (counts.get(end) ?? 0) + 1);
  const label = ({ name }) => {
    seen.set(name, (seen.get(name) ?? 0) + 1);
    return (ends(name).find((end) => counts.get(end) === 1) ?? name) + (seen.get(name) > 1 ? ` (${seen.get(name)})` : "");
  };
  return labels.set(photos, new Map(photos.map((photo) => [photo.key, label(photo)]))).get(photos);
}

export class PhotoList {
  key = null; // of the photo that is open, or opening
  matches = null; // the keys that a search has found

  constructor(library, open) {
    Object.assign(this, { library, open });
    onClicks({ previous: () => this.step(-1), next: () => this.step(1) });
    byId("position").addEventListener("change", ({ target }) => this.goTo(Math.round(target.value) - 1));
  }

  get listed() {
    return this.library.photos.filter(({ key }) => this.matches?.has(key) ?? true);
  }

  get index() {
    return this.listed.findIndex(({ key }) => key === this.key);
  }

  step = (count) => this.goTo(this.index + count);

  goTo(index) {
    const { listed } = this;
    const photo = listed[clamp(index, 0, listed.length - 1)];
    if (photo && photo.key !== this.key) this.open(photo);
    else this.show();
  }

  show() {
    const { listed, index } = this;
    const first = PAGE * Math.floor(Math.max(index, 0) / PAGE);
    render(byId("photos"), listed.slice(first, first + PAGE).map((photo, at) => this.row(photo, first + at === Math.max(index, 0))));
    Object.assign(byId("position"), { value: index < 0 ? "" : index + 1, max: listed.length });
    byId("total").textContent = `of ${listed.length.toLocaleString("en")}`;
    byId("progress").textContent = `${this.library.photos.filter(({ reviewed }) => reviewed).length.toLocaleString("en")} reviewed`;
    const [list, row] = [byId("photos"), byId("photos").querySelector("[aria-current]")];
    if (row) list.scrollTop = clamp(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight, row.offsetTop);
  }

  row(photo, isTabStop) {
    const { key, name, reviewed, confidence } = photo;
    const properties = { "aria-current": key === this.key, "data-key": key, tabindex: isTabStop ? 0 : -1, title: name, onclick: () => this.open(photo) };
    return html(
      "li",
      {},
      html(
        "button",
        properties,
        html("span", { class: "name" }, labelsOf(this.library.photos).get(key)),
        reviewed && html("span", { class: "done", role: "img", "aria-label": "reviewed" }, "✓"),
        typeof confidence === "number" && html("span", { class: "confidence" }, percent(confidence)),
      ),
    );
  }
}
