// The captions that a photo keeps: a person drops, reorders, edits and adds them here.

import { clamp } from "./boxes.js";
import { confidence, copy, copyButton, rowProperties, words } from "./caption.js";
import { button, byId, download, focusKey, html, onClicks, onKey, render } from "./dom.js";
import { goOn } from "./status.js";

const oneLine = (text) => text.toWellFormed().replace(/[\s\p{Cc}]+/gu, " ").trim();

// A change is a list of slots, as the server takes it: { was }, { was, text }, { was, caption }, { text } or { caption }.
function filled({ was, text, caption }, { captions, width, height }) {
  if (text === undefined) return caption ?? captions[was];
  const scene = { version: 1, objects: [{ id: "scene", box: [0, 0, width, height], attributes: 0 }], relations: [] };
  return { text, score: 0, graph: { ...(captions[was]?.graph ?? scene), chosen: undefined }, alignment: [], edited: true };
}

export class Kept {
  current = 0; // the row that the keys, and "Replace", act on
  typing = null; // { index, text } of the caption that is being edited

  constructor(library, editor, onChange) {
    Object.assign(this, { library, editor, onChange, list: byId("kept"), field: byId("new-caption") });
    onClicks({
      "keep-spoken": () => this.add(editor.caption),
      "replace-spoken": () => this.afterTyping(this.current, (index) => this.replace(index, editor.caption)),
      download: () => download(this.photo.name, ".txt", this.photo.captions.map(({ text }) => `${text}\n`).join("")),
    });
    byId("new").addEventListener("submit", (event) => {
      event.preventDefault();
      // The focus stays, since the next letters may be another caption's, and must not run as shortcuts.
      if (this.addTyped()) this.current = this.photo.captions.length - 1;
      this.show();
      this.field.focus();
    });
    const giveUp = () => {
      this.field.value = "";
      this.focus();
    };
    this.field.addEventListener("keydown", (event) => onKey(event, { Escape: giveUp }));
    // Finishing an edit may move the rows, so it waits until a press on a button has become a click.
    document.addEventListener("mousedown", (event) => this.typing && event.target.closest("button") && event.preventDefault());
    document.addEventListener("click", ({ target }) => target.closest("button:not(#kept *, #replace-spoken)") && this.finishTyping(), true);
  }

  open(photo) {
    Object.assign(this, { photo, current: 0, typing: null });
  }

  get hasDraft() {
    return Boolean(this.field.value.trim() || (this.typing && this.typing.text !== this.photo.captions[this.typing.index].text));
  }

  slots = () => this.photo.captions.map((_, was) => ({ was }));
  holds = (caption) => this.photo.captions.some(({ text }) => text === caption.text);
  add = (caption) => this.holds(caption) || this.change([...this.slots(), { caption }]);
  replace = (was, caption) => this.change(this.slots().with(was, { was, caption: { ...caption, edited: true } }));

  change(slots, reviewed) {
    goOn();
    const { photo, editor } = this;
    const shown = photo.captions.findIndex(({ text }) => text === editor.caption?.text);
    const captions = slots.map((slot) => filled(slot, photo));
    this.library.change(photo, captions, slots, reviewed);
    this.current = clamp(this.current, 0, Math.max(captions.length - 1, 0));
    const successor = captions[slots.findIndex(({ was }) => was === shown)] ?? captions[this.current];
    if (shown >= 0 && successor) editor.adopt(successor);
    if (editor.caption && this.holds(editor.caption)) photo.drawing.isSettled = true;
    editor.hidesOwn = false;
    this.onChange();
  }

  addTyped() {
    const text = oneLine(this.field.value);
    this.field.value = "";
    if (text) this.change([...this.slots(), { text }]);
    return text;
  }

  // Nothing that was typed is lost by going elsewhere.
  settle() {
    this.finishTyping();
    this.addTyped();
  }

  finishTyping() {
    if (!this.typing) return;
    const [{ index }, text] = [this.typing, oneLine(this.typing.text)];
    this.typing = null;
    if (text === this.photo.captions[index].text) this.show();
    else this.change(this.slots().toSpliced(index, 1, ...(text ? [{ was: index, text }] : [])));
  }

  // Acts on the caption that stood at this index before an emptied one went.
  afterTyping(index, action) {
    const emptied = this.typing && !oneLine(this.typing.text) ? this.typing.index : Infinity;
    this.finishTyping();
    if (index !== emptied) action(index > emptied ? index - 1 : index);
  }

  startTyping(index) {
    this.typing = { index, text: this.photo.captions[index].text };
    this.show();
    const field = focusKey(this.list, "typing");
    field.setSelectionRange(field.value.length, field.value.length);
  }

  focus(index = this.current) {
    this.current = clamp(index, 0, Math.max(this.photo.captions.length - 1, 0));
    this.show();
    (focusKey(this.list, `row ${this.current}`) ?? byId("kept-title")).focus();
  }

  step(index) {
    this.focus(index);
    this.editor.adopt(this.photo.captions[this.current]);
  }

  rearrange(slots, index) {
    this.current = index;
    this.change(slots);
    this.focus();
  }

  drop = (index) => this.rearrange(this.slots().toSpliced(index, 1), index);
  keepOnly = (index) => this.rearrange([{ was: index }], 0);

  move(from, to) {
    if (to in this.photo.captions && to !== from) this.rearrange(this.slots().toSpliced(from, 1).toSpliced(to, 0, { was: from }), to);
  }

  show() {
    const [{ captions }, { caption }] = [this.photo, this.editor];
    render(this.list, captions.map((entry, index) => this.row(entry, index)));
    byId("none-kept").hidden = captions.length > 0;
    byId("download").disabled = !captions.length;
    byId("keep-spoken").disabled = !caption || this.holds(caption);
    byId("replace-spoken").disabled = byId("keep-spoken").disabled || !captions.length;
    byId("replace-spoken").textContent = `Replace caption ${this.current + 1}`;
  }

  row(caption, index) {
    const [name, isTyping, isCurrent] = [`caption ${index + 1}`, this.typing?.index === index, index === this.current];
    const tool = (text, title, action, more) => button(text, title, `${text} ${index}`, () => this.afterTyping(index, action), more);
    const onkeydown = (event) => event.target === event.currentTarget && onKey(event, this.keys(caption, index));
    const onfocusin = () => {
      if (this.current === index) return;
      this.current = index;
      this.show();
    };
    return html(
      "li",
      { ...rowProperties(caption, this.editor), tabindex: isCurrent ? 0 : -1, "aria-current": isCurrent, "data-key": `row ${index}`, onkeydown, onfocusin },
      // While it is edited, the text lies unseen under the field, and gives it its height.
      html("div", { class: "text" }, html("p", {}, ...(isTyping ? [`${this.typing.text} `] : words(caption, caption.graph))), isTyping && this.typingField(caption, name)),
      html(
        "div",
        { class: "tools" },
        html("span", { class: "remarks" }, confidence(caption), caption.edited && html("span", { class: "mark" }, "edited")),
        tool("Edit", `Edit ${name}`, (at) => this.startTyping(at)),
        copyButton(caption, name, index),
        tool("↑", `Move ${name} up`, (at) => this.move(at, at - 1), { disabled: index === 0 }),
        tool("↓", `Move ${name} down`, (at) => this.move(at, at + 1), { disabled: index === this.photo.captions.length - 1 }),
        tool("Only", `Keep only ${name}`, this.keepOnly),
        tool("Drop", `Drop ${name}`, this.drop),
      ),
    );
  }

  keys(caption, index) {
    return {
      ArrowUp: () => this.step(index - 1),
      ArrowDown: () => this.step(index + 1),
      "Alt+ArrowUp": () => this.move(index, index - 1),
      "Alt+ArrowDown": () => this.move(index, index + 1),
      Enter: () => this.startTyping(index),
      Delete: () => this.drop(index),
      Backspace: () => this.drop(index),
      f: () => this.move(index, 0),
      o: () => this.keepOnly(index),
      c: () => copy(caption),
    };
  }

  typingField(caption, name) {
    const oninput = ({ target }) => {
      this.typing.text = target.value;
      this.show();
    };
    const giveUp = () => {
      this.typing.text = caption.text;
      this.focusRow();
    };
    const onkeydown = (event) => onKey(event, { Enter: this.focusRow, Escape: giveUp });
    return html("textarea", { "aria-label": `Text of ${name}`, "data-key": "typing", oninput, onkeydown, onblur: () => this.finishTyping() }, caption.text);
  }

  // The field loses the focus, which finishes the typing.
  focusRow = () => {
    focusKey(this.list, `row ${this.current}`);
    this.focus();
  };
}
