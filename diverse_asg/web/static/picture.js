// The photo with its proposed regions and one graph on top. Coordinates are pixels of the upright photo.

import { replaceContent, svg } from "./dom.js";
import { colour, guessedName, label, position, rounded, withName } from "./graph.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const DRAG_PIXELS = 6;

const corners = ([x1, y1, x2, y2]) => ({ x: x1, y: y1, width: x2 - x1, height: y2 - y1 });
const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);

export class Picture {
  constructor(root, actions) {
    Object.assign(this, { root, actions, image: svg("image", { preserveAspectRatio: "none" }), shapes: svg("g") });
    this.nameTag = svg("text", { class: "name-tag", "aria-hidden": "true" });
    root.append(this.image, this.shapes, this.nameTag);
    root.addEventListener("pointerdown", (event) => this.drag(event));
  }

  open(photo) {
    this.photo = photo;
    this.unit = Math.max(photo.width, photo.height) / 56;
    this.root.setAttribute("viewBox", `0 0 ${photo.width} ${photo.height}`);
    const attributes = { href: `/api/photos/${photo.id}/preview`, width: photo.width, height: photo.height };
    for (const [name, value] of Object.entries(attributes)) this.image.setAttribute(name, value);
  }

  show(graph, selected, withRegions) {
    const offered = withRegions ? this.photo.graph.objects.filter((region) => position(graph, region.id) < 0) : [];
    const boxes = [
      ...offered.map((region) => [region.box, this.region(region)]),
      ...graph.objects.map((entry) => [entry.box, this.box(graph, entry, entry.id === selected)]),
    ].sort(([a], [b]) => area(b) - area(a)); // small ones on top, where they can be clicked
    const anchors = this.anchors(graph);
    this.attend({ pointed: null, focused: null });
    replaceContent(this.shapes, [
      ...boxes.map(([, element]) => element),
      ...graph.relations.map((relation) => this.arrow(graph, relation, anchors)),
      ...graph.objects.map((entry) => this.badge(graph, entry, anchors.get(entry.id))),
    ]);
  }

  control(key, name, activate, keys = {}) {
    const onkeydown = (event) => {
      const action = { Enter: activate, " ": activate, ...keys }[event.key];
      if (!action || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      action(event);
    };
    const onclick = (event) => this.dragged || activate(event);
    return { tabindex: 0, role: "button", "aria-label": name, "data-key": key, onclick, onkeydown };
  }

  // Listeners that show a box's name while it is pointed at or has the focus.
  naming(box, name) {
    const set = (how, target) => () => this.attend({ [how]: target });
    return {
      onpointerenter: set("pointed", { box, name }),
      onpointerleave: set("pointed", null),
      onfocus: () => this.attend({ focused: { box, name }, pointed: null }),
      onblur: set("focused", null),
    };
  }

  attend(change) {
    const { pointed, focused, nameTag, unit } = Object.assign(this, change);
    const { box, name } = pointed ?? focused ?? {};
    nameTag.textContent = name ?? "";
    if (!name) return;
    nameTag.setAttribute("font-size", 1.5 * unit);
    const half = nameTag.getComputedTextLength() / 2 + unit / 2;
    nameTag.setAttribute("x", Math.max(half, Math.min((box[0] + box[2]) / 2, this.photo.width - half)));
    nameTag.setAttribute("y", Math.max(box[3] - 0.8 * unit, 1.5 * unit));
  }

  region({ id, box, name }) {
    const pick = (event) => this.actions.pick(id, box, event.shiftKey);
    const place = id === "scene" ? "The whole picture" : `Region at ${box.map(Math.round).join(", ")}`;
    return svg("rect", { class: "region", ...corners(box), ...this.control(id, withName(place, name), pick), ...this.naming(box, name) });
  }

  box(graph, entry, selected) {
    const [{ id, box }, name] = [entry, guessedName(this.photo.graph, entry)];
    const { actions } = this;
    const [remove, more] = [() => actions.remove(id), () => actions.addAttributes(id, 1)];
    const keys = { Delete: remove, Backspace: remove, "+": more, "=": more, "-": () => actions.addAttributes(id, -1) };
    for (const [key, direction] of Object.entries(DIRECTIONS)) {
      keys[key] = (event) => actions.nudge(id, direction, event.shiftKey);
    }
    const pick = (event) => actions.pick(id, box, event.shiftKey);
    const control = this.control(id, withName(`Box ${label(graph, id)}`, name), pick, keys);
    return svg(
      "g",
      { class: `box ${colour(graph, id)} ${selected ? "selected" : ""}`, ...control, ...this.naming(box, name) },
      ...["halo", "edge"].map((part) => svg("rect", { class: part, ...corners(box) })),
    );
  }

  // A badge sits in its box's first free corner: centres of nested boxes would leave no room for the arrow.
  anchors(graph) {
    const [anchors, inset] = [new Map(), 1.3 * this.unit];
    for (const { id, box: [x1, y1, x2, y2] } of graph.objects) {
      const places = [[x1 + inset, y1 + inset], [x2 - inset, y1 + inset], [x1 + inset, y2 - inset], [x2 - inset, y2 - inset]];
      const isFree = ([x, y]) => [...anchors.values()].every(([a, b]) => Math.hypot(x - a, y - b) > 7 * this.unit);
      anchors.set(id, places.find(isFree) ?? places[3]);
    }
    return anchors;
  }

  badge(graph, { id, attributes }, [x, y]) {
    const { unit } = this;
    const side = x > this.photo.width / 2 ? -1 : 1;
    const dots = Array.from({ length: attributes }, (_, k) => svg("circle", { cx: x + side * unit * (1.7 + k), cy: y, r: unit * 0.4 }));
    const number = svg("text", { x, y, "font-size": unit * 1.2 }, label(graph, id));
    return svg("g", { class: `overlay ${colour(graph, id)}` }, svg("circle", { cx: x, cy: y, r: unit }), number, ...dots);
  }

  arrow(graph, { subject, object }, anchors) {
    const [[x1, y1], [x2, y2]] = [anchors.get(subject), anchors.get(object)];
    const angle = Math.atan2(y2 - y1, x2 - x1);
    const from = (x, y, distance, turn = 0) => [x + distance * Math.cos(angle + turn), y + distance * Math.sin(angle + turn)];
    const tip = from(x2, y2, -1.4 * this.unit);
    const d = `M${from(x1, y1, 1.4 * this.unit)}L${tip}M${from(...tip, -this.unit, 0.5)}L${tip}L${from(...tip, -this.unit, -0.5)}`;
    const remove = () => this.actions.unlink(subject, object);
    const name = `Arrow from ${label(graph, subject)} to ${label(graph, object)}: turn round`;
    const control = this.control([subject, object].sort().join(), name, () => this.actions.link(object, subject), { Delete: remove, Backspace: remove });
    return svg("g", { class: "arrow", ...control }, ...["reach", "halo", "line"].map((part) => svg("path", { class: part, d })));
  }

  drag(first) {
    if (first.button !== 0) return;
    const toPhoto = (event) => {
      const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.root.getScreenCTM().inverse());
      return [Math.min(Math.max(x, 0), this.photo.width), Math.min(Math.max(y, 0), this.photo.height)];
    };
    const [listening, draft] = [new AbortController(), svg("g")];
    let box;
    this.dragged = false;
    const move = (event) => {
      this.dragged ||= Math.hypot(event.clientX - first.clientX, event.clientY - first.clientY) > DRAG_PIXELS;
      if (!this.dragged) return;
      const [[xa, ya], [xb, yb]] = [toPhoto(first), toPhoto(event)];
      box = rounded([Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)]);
      draft.replaceChildren(svg("rect", { class: "draft", ...corners(box) }));
      this.root.append(draft);
    };
    const end = (event) => {
      listening.abort();
      draft.remove();
      if (event.type === "pointerup" && box && area(box) > 0) this.actions.draw(box, event.shiftKey);
    };
    for (const [type, listener] of Object.entries({ pointermove: move, pointerup: end, pointercancel: end })) {
      window.addEventListener(type, listener, { signal: listening.signal });
    }
  }
}
