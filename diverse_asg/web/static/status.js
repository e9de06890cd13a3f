// What the page is waiting for, what it has just done, and what went wrong.

import { byId, html } from "./dom.js";
import { messageOf } from "./messages.js";

const [waits, latest] = [new Set(), {}];
let news = "";

function showStatus() {
  byId("status").textContent = [...waits].at(-1)?.message ?? news;
  byId("status").classList.toggle("waiting", waits.size > 0);
}

export function tell(message) {
  news = message;
  showStatus();
}

export const complain = (message) => void (byId("error").textContent = message);
export const report = (error) => complain(messageOf(error));

// For what a person must not miss: it stays until they dismiss it.
export function notify(message) {
  byId("notice-list").append(html("li", {}, message));
  byId("notices").hidden = false;
}

byId("dismiss").addEventListener("mousedown", (event) => event.preventDefault()); // the focus stays where the work is
byId("dismiss").addEventListener("click", () => {
  byId("notice-list").replaceChildren();
  byId("notices").hidden = true;
});

// Whatever a person does next makes the last message stale.
export function goOn() {
  complain("");
  tell("");
}

export async function waitFor(message, promise) {
  const wait = { message };
  waits.add(wait);
  showStatus();
  try {
    return await promise;
  } finally {
    waits.delete(wait);
    showStatus();
  }
}

export const cancel = (kind) => latest[kind]?.abort();

// Aborts the last request of this kind, so that the server drops it.
// Resolves to nothing if the new one fails, or is aborted in its turn.
export async function newest(kind, message, request) {
  cancel(kind);
  latest[kind] = new AbortController();
  const { signal } = latest[kind];
  const aborted = new Promise((resolve) => signal.addEventListener("abort", resolve));
  const answer = await waitFor(message, Promise.race([request(signal), aborted])).catch(
    (error) => void (signal.aborted || report(error)),
  );
  return signal.aborted ? undefined : answer;
}
