// What a person has typed or chosen stays in the browser until the server has it on disk.
//
// An entry lies under an item's key, or a name for a hard case. Its `answer` is sent until it is
// saved if it is `ready`, and is a draft if not. `knows` are the answers to that item which this
// browser has shown or sent, and the server replaces no other. A `refusal` waits for the person's
// choice, and `place` and `titles` are the words in which to put it. An answer that is ready and has
// no label withdraws the one that is saved.

const TIMEOUT = 8000;
const RETRY = 2000;
const PREFIX = `rart:${location.pathname}:`;
// Holds what the browser's storage would not take.
const memory = new Map();
let queue = Promise.resolve();
let retry;

export const outbox = Object.assign(new EventTarget(), { trouble: "" });

export async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body, whole) };
  let response, reply;
  try {
    response = await fetch(path, { ...(body ? post : { cache: "no-store" }), signal: AbortSignal.timeout(TIMEOUT) });
    // A proxy's page of errors is no JSON, and its sign-in page must not count as saved.
    reply = JSON.parse(await response.text());
  } catch (error) {
    const hung = ["TimeoutError", "AbortError"].includes(error.name);
    throw new Error(hung ? "The server does not answer." : "The server cannot be reached.");
  }
  if (response.ok) return reply;
  const message = typeof reply?.detail === "string" ? reply.detail : "The server cannot take that text.";
  throw Object.assign(new Error(message), { status: response.status, theirs: reply?.answer });
}

// Half an emoji, as a cut or a length limit leaves it, cannot be stored.
const whole = (_, value) => (typeof value === "string" ? (value.toWellFormed?.() ?? value) : value);
const changed = () => outbox.dispatchEvent(new Event("change"));

function stored(action) {
  try {
    return action(localStorage);
  } catch {
    return undefined;
  }
}

export const durable = () => memory.size === 0;
export const entry = (key) => memory.get(key) ?? stored((all) => JSON.parse(all.getItem(PREFIX + key))) ?? undefined;

export function entries() {
  const names = (stored(Object.keys) ?? []).filter((name) => name.startsWith(PREFIX));
  const keys = new Set([...names.map((name) => name.slice(PREFIX.length)), ...memory.keys()]);
  return [...keys].map((key) => [key, entry(key)]).filter(([, found]) => found);
}

export function put(key, value) {
  memory.delete(key);
  stored((all) => all.removeItem(PREFIX + key));
  if (value && !stored((all) => all.setItem(PREFIX + key, JSON.stringify(value)) ?? true)) memory.set(key, value);
  changed();
}

export const said = ({ label, rationale, note }) => ({ label, rationale: rationale.trim(), note: note.trim() });
const equal = (a, b) => JSON.stringify(a) === JSON.stringify(b);
export const same = (a, b) => equal(said(a), said(b));

async function send(key) {
  const sent = entry(key);
  if (!sent?.ready || sent.refusal) return;
  // A request that times out may be saved all the same, so later edits must be able to replace it.
  const knows = [...sent.knows.filter((known) => !same(known, sent.answer)), said(sent.answer)];
  put(key, { ...sent, knows });
  const unchanged = () => equal(entry(key)?.answer, sent.answer);
  try {
    await call(sent.answer.inputs ? `cases/${key}` : `items/${key}`, { ...sent.answer, replaces: knows });
  } catch (error) {
    if (![404, 409, 413, 422].includes(error.status)) throw error;
    if (unchanged()) put(key, { ...entry(key), refusal: error.message, theirs: error.theirs });
    return;
  }
  outbox.dispatchEvent(new CustomEvent("saved", { detail: { key, ...sent } }));
  if (unchanged()) put(key);
}

// Resolves when each entry that is ready has had its try. It goes on trying by itself.
export function flush() {
  return (queue = queue.then(async () => {
    clearTimeout(retry);
    try {
      for (const [key] of entries()) await send(key);
      outbox.trouble = "";
    } catch (error) {
      outbox.trouble = error.message;
    }
    if (entries().some(([, each]) => each.ready && !each.refusal)) retry = setTimeout(flush, RETRY);
    changed();
  }));
}

addEventListener("online", flush);
addEventListener("storage", changed);
addEventListener("beforeunload", (event) => {
  if (!durable() || entries().some(([, each]) => each.ready)) event.preventDefault();
});
