// The captions that a photo keeps: a person drops, reorders, edits and adds them here.

import { clamp } from "./boxes.js";
import { confidence, copy, copyButton, rowProperties, words } from "./caption.js";
import { button, byId, enable, focusKey, html, onClicks, render } from "./dom.js";
import { bookmark, indexOf, placeOf } from "./drawn.js";
import { onKey } from "./keys.js";
import { complain, goOn } from "./status.js";

const oneLine = (text) => text.toWellFormed().replace(/[\s\p{Cc}]+/gu, " ").trim();

// A change is a list of slots, as the server takes it: { was }, { was, text }, { was, caption }, { text } or { caption }.
function filled({ was, text, caption }, { captions, width, height }) {
  if (text === undefined) return caption ?? captions[was];
  const scene = { version: 1, objects: [{ id: "scene", box: [0, 0, width, height], attributes: 0 }], relations: [] };
  return { text, score: 0, graph: { ...(captions[was]?.graph ?? scene), chosen: undefined }, alignment: [], edited: true };
}

export class Kept {
  current = 0; // the row that the keys act on
  chosen; // a bookmark of it
  typing = null; // { index, text } of the caption that is being edited

  constructor(library, editor, onChange) {
    Object.assign(this, { library, editor, onChange, list: byId("kept"), field: byId("new-caption") });
    onClicks({
      "keep-spoken": () => this.add(editor.caption),
      "replace-spoken": () => this.afterTyping(this.target, (index) => this.replace(index, editor.caption)),
    });
    const addAndStay = () => {
      if (this.addTyped()) this.current = this.photo.captions.length - 1;
      this.show();
      this.field.focus();
    };
    onClicks({ "add-caption": addAndStay });
    const giveUp = () => {
      this.field.value = "";
      this.focus();
    };
    this.field.addEventListener("keydown", (event) => onKey(event, { Enter: addAndStay, Escape: giveUp }));
    // Finishing an edit may move the rows, so it waits until a press on a button has become a click.
    document.addEventListener("mousedown", (event) => this.typing && event.target.closest("button") && event.preventDefault());
    document.addEventListener("click", ({ target }) => target.closest("button:not(#kept *, #replace-spoken)") && this.finishTyping(), true);
  }

  open(photo) {
    Object.assign(this, { photo, typing: null, current: 0 });
    this.current = Math.max(this.target, 0);
  }

  // The caption that the drawing belongs to, which "Replace" replaces. It is -1 once that caption is gone.
  get target() {
    const { captions, drawing } = this.photo;
    return drawing?.source ? placeOf(captions, drawing.source) : this.current;
  }

  get hasDraft() {
    return Boolean(this.field.value.trim() || (this.typing && this.typing.text !== this.photo.captions[this.typing.index].text));
  }

  slots = () => this.photo.captions.map((_, was) => ({ was }));
  holds = (caption) => indexOf(this.photo.captions, caption) >= 0;
  add = (caption) => this.holds(caption) || this.change([...this.slots(), { caption }]);
  replace = (was, caption) => this.change(this.slots().with(was, { was, caption: { ...caption, edited: true } }));

  change(slots, reviewed) {
    goOn();
    const { photo, editor } = this;
    const wasHeld = editor.caption && this.holds(editor.caption);
    const captions = slots.map((slot) => filled(slot, photo));
    this.library.change(photo, captions, slots, reviewed);
    if (editor.caption && !wasHeld && this.holds(editor.caption)) {
      this.current = indexOf(captions, editor.caption);
      Object.assign(photo.drawing, { source: bookmark(captions, this.current), isSettled: true });
    }
    this.follow();
    editor.hidesOwn = false;
    this.onChange();
  }

  // The drawing follows its caption. If the editor shows that very caption, it also takes its new words or its successor.
  follow() {
    const [{ captions, drawing }, { target }] = [this.photo, this];
    this.current = clamp(this.current, 0, Math.max(captions.length - 1, 0));
    if (!drawing.source) return;
    const isOutdated = drawing.source.text === drawing.caption?.text && !this.holds(drawing.caption);
    if (isOutdated && captions.length) this.editor.adopt(captions[target] ?? captions[this.current]);
    else if (target >= 0) drawing.source = bookmark(captions, target);
  }

  // After a change elsewhere, the choice and the typing stay with their caption. If that is gone, they make a new one.
  takeInChanges() {
    const [{ typing, chosen }, { captions }] = [this, this.photo];
    if (typing && captions[typing.index]?.text === chosen.text) return this.follow();
    const [place, hadFocus] = [chosen ? placeOf(captions, chosen) : -1, this.list.contains(document.activeElement)];
    Object.assign(this, { typing: null, current: place < 0 ? this.current : place });
    this.follow();
    if (hadFocus) this.focusInPlace();
    if (!typing) return undefined;
    if (this.holds(chosen)) return this.startTyping(place, typing.text);
    this.field.value = `${this.field.value} ${typing.text}`.trimStart();
    complain("That caption has been changed elsewhere. Your words are in the field for a new one.");
    return this.field.focus();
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

  startTyping(index, text = this.photo.captions[index].text) {
    this.typing = { index, text };
    this.show();
    const field = focusKey(this.list, "typing");
    field.setSelectionRange(field.value.length, field.value.length);
  }

  focus(index = this.current) {
    this.current = clamp(index, 0, Math.max(this.photo.captions.length - 1, 0));
    this.show();
    (focusKey(this.list, `row ${this.current}`) ?? byId("kept-title")).focus();
  }

  focusInPlace = () => {
    this.show();
    (this.list.children[this.current] ?? byId("kept-title")).focus({ preventScroll: true });
  };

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
    const [{ captions }, { caption }, { target }] = [this.photo, this.editor, this];
    this.chosen = bookmark(captions, this.current);
    render(this.list, captions.map((entry, index) => this.row(entry, index)));
    byId("none-kept").hidden = captions.length > 0;
    const isNew = caption && !this.holds(caption);
    enable("keep-spoken", isNew, this.focusInPlace);
    enable("replace-spoken", isNew && target in captions, this.focusInPlace);
    byId("replace-spoken").textContent = target in captions ? `Replace caption ${target + 1}` : "Replace";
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
      "Alt+f": () => this.move(index, 0),
      "Alt+o": () => this.keepOnly(index),
      "Alt+c": () => copy(caption),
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
    // When the whole window loses the focus, the field stays the active element, and the typing goes on later.
    const onblur = ({ target }) => target === document.activeElement || this.finishTyping();
    return html("textarea", { "aria-label": `Text of ${name}`, "data-key": "typing", oninput, onkeydown, onblur }, this.typing.text);
  }

  // The field loses the focus, which finishes the typing.
  focusRow = () => {
    focusKey(this.list, `row ${this.current}`);
    this.focus();
  };
}
