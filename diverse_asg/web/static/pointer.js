// What the pointer does on the picture. Targets are found by geometry, so a redraw between press and release loses nothing.

import { area, clamp, corners, holds, moved, smallest, spanning } from "./boxes.js";

const [DRAG_PIXELS, REACH_PIXELS] = [5, 8];
const BACKDROP = 0.9; // a box over this share of the photo is taken only by its edge, or nothing else could be

export class Pointer {
  constructor(picture, actions) {
    Object.assign(this, { picture, actions, root: picture.root });
    this.root.addEventListener("pointerdown", (event) => event.button === 0 && event.isPrimary && this.press(event));
    this.root.addEventListener("mousedown", (event) => event.preventDefault()); // the focus goes to what `targetOf` finds
    this.root.addEventListener("pointermove", (event) => event.buttons || picture.point(this.targetOf(event)));
    this.root.addEventListener("pointerleave", () => picture.point({}));
  }

  placeOf({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.root.getScreenCTM().inverse());
    return [clamp(x, 0, this.picture.photo.width), clamp(y, 0, this.picture.photo.height)];
  }

  // One of { entry, corner }, { relation }, { entry } and { region }, or nothing. The graph's boxes come before regions.
  targetOf(event) {
    const { graph, selected, addsInside, offered, photo, anchors, unit } = this.picture;
    const [place, reach] = [this.placeOf(event), REACH_PIXELS / this.root.getScreenCTM().a];
    const isNear = ([x, y], distance) => Math.hypot(x - place[0], y - place[1]) <= distance;
    const region = smallest(offered.filter(({ box }) => holds(box, place)));
    if (addsInside || event.altKey) return { region };

    for (const entry of graph.objects.toSorted((a, b) => (b.id === selected) - (a.id === selected))) {
      const [x1, y1, x2, y2] = entry.box;
      const corner = corners(entry.box).findIndex((point) => isNear(point, Math.min(reach, (x2 - x1) / 2, (y2 - y1) / 2)));
      if (corner >= 0) return { entry, corner };
    }
    const badged = graph.objects.find(({ id }) => isNear(anchors.get(id), unit));
    const relation = graph.relations[event.target.closest(".arrow")?.dataset.index];
    if (relation && !badged) return { relation };
    const isBackdrop = (box) => area(box) > BACKDROP * photo.width * photo.height;
    const around = graph.objects.filter(({ box }) => holds(box, place) && !(isBackdrop(box) && holds(box, place, -reach)));
    const entry = badged ?? smallest(around) ?? smallest(graph.objects.filter(({ box }) => !isBackdrop(box) && holds(box, place, reach / 2)));
    return entry ? { entry } : { region, backdrop: graph.objects.find(({ box }) => isBackdrop(box)) };
  }

  press(first) {
    if (!this.picture.photo) return;
    document.activeElement.blur(); // finishes whatever was being typed
    const [target, start, listening] = [this.targetOf(first), this.placeOf(first), new AbortController()];
    const held = first.shiftKey ? undefined : target.entry;
    let box;
    const move = (event) => {
      if (!box && Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) < DRAG_PIXELS) return;
      const place = this.placeOf(event);
      if (!held) box = spanning(start, place);
      else if ("corner" in target) box = spanning(corners(held.box)[(target.corner + 2) % 4], place);
      else box = moved(held.box, [place[0] - start[0], place[1] - start[1]], this.picture.photo);
      this.picture.draft(box);
    };
    const end = (event) => {
      listening.abort();
      this.picture.draft(null);
      if (event.type !== "pointerup" || (box && !area(box))) return;
      if (!box) this.click(target, event.shiftKey);
      else if (held) this.actions.place(held.id, box);
      else this.actions.add({ box }, event.shiftKey);
    };
    for (const [type, listener] of Object.entries({ pointermove: move, pointerup: end, pointercancel: end })) {
      window.addEventListener(type, listener, { signal: listening.signal });
    }
  }

  click({ entry, region, relation, backdrop }, linking) {
    if (relation) this.actions.turn(relation);
    else if (region) this.actions.add(region, linking);
    else if (entry ?? backdrop) this.actions.select((entry ?? backdrop).id, linking);
  }
}
