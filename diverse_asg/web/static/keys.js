// Shortcuts, and what keeps typed text from running as them.

import { complain } from "./status.js";

const WORD_PAUSE_MS = 2000; // letters that are closer than this may be one word
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

let isStray = false; // text is being typed outside a field, so its keys, Enter and Delete do nothing
let usedPointer = false;
let lastLetter = null; // { time, takeBack } of a shortcut that may turn out to be the start of a word
const heldKeys = [];

export const isTyping = ({ target }) => target.matches("textarea, select, input:not([type=checkbox], [type=radio])");
const isChord = (event) => (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
const isCharacter = ({ key }) => [...key].length === 1;
const isText = (event) => !isChord(event) && (isCharacter(event) || ["Backspace", "Dead", "Process"].includes(event.key));

// As "Enter" or "Alt+o". Cmd counts as Ctrl. With Alt, a Mac gives another character than the key's letter.
function nameOf({ key, code, ctrlKey, metaKey, altKey }) {
  const letter = altKey && !/^[a-z]$/i.test(key) && /^Key[A-Z]$/.test(code) ? code.at(-1) : key;
  return `${ctrlKey || metaKey ? "Ctrl+" : ""}${altKey ? "Alt+" : ""}${letter.length === 1 ? letter.toLowerCase() : letter}`;
}

// Runs the action that `keys` has under this event's name.
export function onKey(event, keys) {
  const action = keys[nameOf(event)];
  if (!action || event.isComposing || event.defaultPrevented) return;
  event.preventDefault();
  if (!event.repeat || /^(Arrow|[-+=zy]$)/i.test(event.key)) action(event); // a key that is held drops or keeps only once
}

// For a shortcut that is a bare letter: `takeBack` runs if the next key shows that it began a word.
export function unlessTyped(event, takeBack) {
  lastLetter = { time: event.timeStamp, takeBack };
}

function swallow(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}

function refuse(event, letter) {
  swallow(event);
  if (letter && event.timeStamp - letter.time < WORD_PAUSE_MS) letter.takeBack();
  isStray = true;
  complain("You are typing outside a field, so nothing was changed. Press Esc to use the keys again.");
}

function endStray() {
  if (isStray) complain("");
  isStray = false;
}

// While `isBusy`, a key that opens a field is held for `replayKeys`, and so are all keys after it.
export function guardKeys(isBusy) {
  let letterBefore;
  const before = (event) => {
    if (!event.key || MODIFIERS.includes(event.key)) return;
    [letterBefore, lastLetter] = [lastLetter, null];
    if (isTyping(event) || ["Escape", "Tab"].includes(event.key)) endStray();
    usedPointer &&= isText(event);
    const isPartOfText = isText(event) || (!isChord(event) && ["Enter", "Delete"].includes(event.key));
    if (isStray ? isPartOfText : event.key === " " && usedPointer && !isTyping(event)) return refuse(event, letterBefore);
    if (!isBusy() || event.target !== document.body || !(heldKeys.length || ["Enter", "Alt+a"].includes(nameOf(event)))) return;
    heldKeys.push(event);
    swallow(event);
  };
  const after = (event) => {
    const pressesControl = event.key === " " && event.target.matches("button, summary, input");
    if (event.key && isText(event) && !isTyping(event) && !event.defaultPrevented && !pressesControl) refuse(event, letterBefore);
  };
  const onPointer = () => {
    [usedPointer, lastLetter] = [true, null];
    endStray();
  };
  window.addEventListener("keydown", before, true);
  window.addEventListener("keydown", after);
  window.addEventListener("pointerdown", onPointer, true);
}

export const dropKeys = () => heldKeys.splice(0);

export function replayKeys() {
  for (const held of dropKeys()) {
    const event = new KeyboardEvent("keydown", held);
    // The browser types nothing for an event that a script made.
    if (!document.activeElement.dispatchEvent(event) || !isTyping(event) || !isText(event)) continue;
    if (isCharacter(event)) document.execCommand("insertText", false, event.key);
    else if (event.key === "Backspace") document.execCommand("delete");
  }
}
