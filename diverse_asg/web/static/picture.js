// The photo with its proposed regions and one graph on top. Coordinates are pixels of the upright photo.

import { corners, grown, moved, sameBox } from "./boxes.js";
import { classes, focusKey, render, svg } from "./dom.js";
import { colour, nameOf, number, withName } from "./graph.js";
import { onKey } from "./keys.js";
import { complain } from "./status.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const STEPS_ACROSS = 40;

const rect = (name, [x1, y1, x2, y2], more = {}) => svg("rect", { class: name, x: x1, y: y1, width: x2 - x1, height: y2 - y1, ...more });
const arrowKey = ({ subject, object }) => `arrow ${[subject, object].sort()}`;

export class Picture {
  constructor(root, actions) {
    Object.assign(this, { root, actions, image: svg("image", { preserveAspectRatio: "none" }) });
    this.layers = Object.fromEntries(["regions", "own", "preview", "pointed"].map((name) => [name, svg("g", { class: `${name}-layer` })]));
    for (const name of ["preview", "pointed"]) this.layers[name].setAttribute("aria-hidden", "true");
    this.nameTag = svg("text", { class: "name-tag", "aria-hidden": "true" });
    root.append(this.image, ...Object.values(this.layers), this.nameTag);
  }

  open(photo, href) {
    Object.assign(this, { photo, unit: Math.max(photo.width, photo.height) / 56 });
    this.root.setAttribute("viewBox", `0 0 ${photo.width} ${photo.height}`);
    if (this.image.getAttribute("href") === href) return;
    // A new element, so that the last photo never stands under this one's boxes.
    const onerror = () => image.isConnected && complain(`${photo.name}: the picture cannot be shown.`);
    const image = svg("image", { href, width: photo.width, height: photo.height, preserveAspectRatio: "none", onerror });
    this.image.replaceWith(image);
    this.image = image;
  }

  show({ graph, selected, unsaid, addsInside, previewed }) {
    const offered = this.photo.regions.filter((region) => !graph.objects.some(({ box }) => sameBox(box, region.box)));
    Object.assign(this, { graph, selected, addsInside, offered, anchors: this.anchorsOf(graph) });
    this.root.classList.toggle("previewing", Boolean(previewed));
    render(this.layers.regions, offered.map((region) => this.region(region)));
    render(this.layers.own, this.shapes(graph, {
      box: (entry) => ({ ...this.boxControl(entry), class: classes("box", colour(graph, entry.id), entry.id === selected && "selected", unsaid.includes(entry.id) && "unsaid") }),
      arrow: (relation) => this.arrowControl(relation),
    }));
    render(this.layers.preview, previewed ? this.shapes(previewed) : []);
    this.point({});
  }

  focusBox = (id) => focusKey(this.layers.own, `box ${id}`);
  focusArrow = (relation) => focusKey(this.layers.own, arrowKey(relation));
  draft = (box) => render(this.layers.pointed, box ? [rect("draft", box)] : []);

  // Shows what a click would take, and its name.
  point({ entry, region, corner }) {
    const { nameTag, unit, photo } = this;
    const target = entry ?? region;
    this.root.dataset.cursor = corner === undefined ? (entry ? "move" : "") : `corner-${corner % 2}`;
    this.draft(region?.box);
    nameTag.textContent = (target && nameOf(photo.regions, target)) ?? "";
    if (!nameTag.textContent) return;
    nameTag.setAttribute("font-size", 1.5 * unit);
    const [half, { box }] = [nameTag.getComputedTextLength() / 2 + unit / 2, target];
    nameTag.setAttribute("x", Math.max(half, Math.min((box[0] + box[2]) / 2, photo.width - half)));
    nameTag.setAttribute("y", Math.max(box[3] - 0.8 * unit, 1.5 * unit));
  }

  // The mouse is `Pointer`'s. A click without it, as from a screen reader, has a detail of 0.
  control(key, name, target, activate, keys = {}) {
    return {
      tabindex: 0,
      role: "button",
      "aria-label": name,
      "data-key": key,
      onclick: (event) => event.detail || activate(event),
      onkeydown: (event) => onKey(event, { Enter: activate, " ": activate, ...keys }),
      onfocus: () => this.point(target),
      onblur: () => this.point({}),
    };
  }

  region(region) {
    const { id, box, name } = region;
    const place = id === "scene" ? "The whole picture" : `Region at ${box.map(Math.round).join(", ")}`;
    return rect("region", box, this.control(`region ${box}`, withName(place, name), { region }, (event) => this.actions.add(region, event.shiftKey)));
  }

  boxControl(entry) {
    const [{ id, box }, { actions, photo, graph }] = [entry, this];
    const [remove, more] = [() => actions.remove(id), () => actions.addAttributes(id, 1)];
    const keys = { Delete: remove, "+": more, "=": more, "-": () => actions.addAttributes(id, -1), "Alt+l": () => actions.askLabel(id) };
    for (const [key, [right, down]] of Object.entries(DIRECTIONS)) {
      const step = [(right * photo.width) / STEPS_ACROSS, (down * photo.height) / STEPS_ACROSS];
      keys[key] = (event) => actions.place(id, (event.shiftKey ? grown : moved)(box, step, photo));
    }
    const name = withName(`Box ${number(graph, id)}`, nameOf(photo.regions, entry));
    return this.control(`box ${id}`, name, { entry }, (event) => actions.select(id, event.shiftKey), keys);
  }

  arrowControl(relation) {
    const remove = () => this.actions.unlink(relation);
    const name = `Arrow from ${number(this.graph, relation.subject)} to ${number(this.graph, relation.object)}: turn round`;
    return this.control(arrowKey(relation), name, {}, () => this.actions.turn(relation), { Delete: remove });
  }

  shapes(graph, controls) {
    const anchors = this.anchorsOf(graph);
    const handles = (box) => corners(box).map(([cx, cy]) => svg("circle", { class: "handle", cx, cy, r: this.unit / 2.5 }));
    const outline = ({ box, parts = [] }) => [...parts.map((part) => rect("part", part)), rect("halo", box), rect("edge", box)];
    return [
      ...graph.objects.map((entry) =>
        svg("g", { class: `box ${colour(graph, entry.id)}`, ...controls?.box(entry) }, ...outline(entry), ...handles(entry.box)),
      ),
      ...graph.relations.map((relation, index) =>
        svg("g", { class: "arrow", "data-index": index, ...controls?.arrow(relation) }, ...this.arrow(anchors.get(relation.subject), anchors.get(relation.object))),
      ),
      ...graph.objects.map((entry) => this.badge(graph, entry, anchors.get(entry.id))),
    ];
  }

  // A badge sits in its box's first free corner: centres of nested boxes would leave no room for the arrow.
  anchorsOf(graph) {
    const [anchors, inset] = [new Map(), 1.5 * this.unit];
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
    const digits = svg("text", { x, y, "font-size": unit * 1.2 }, number(graph, id));
    return svg("g", { class: `overlay ${colour(graph, id)}`, "aria-hidden": "true" }, svg("circle", { cx: x, cy: y, r: unit }), digits, ...dots);
  }

  arrow([x1, y1], [x2, y2]) {
    const angle = Math.atan2(y2 - y1, x2 - x1);
    const from = (x, y, distance, turn = 0) => [x + distance * Math.cos(angle + turn), y + distance * Math.sin(angle + turn)];
    const tip = from(x2, y2, -1.4 * this.unit);
    const d = `M${from(x1, y1, 1.4 * this.unit)}L${tip}M${from(...tip, -this.unit, 0.5)}L${tip}L${from(...tip, -this.unit, -0.5)}`;
    return ["reach", "halo", "line"].map((part) => svg("path", { class: part, d }));
  }
}
