// Users' text goes into the page through textContent alone, so it is never read as markup.

const $ = (id) => document.getElementById(id);
const TITLES = {
  context: "Context",
  output: "Output",
  human_reason: "The person's reason",
  judge_reason: "The judge's reason",
};

let batch;
// One past the last item is the closing screen.
let at = 0;
let writing = false;
let busy = false;
let guideline;
let saved = {};

async function call(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : { cache: "no-store" }).catch(() => {
    throw new Error(`The server cannot be reached${body ? ", so this is not saved yet" : ""}. Try again.`);
  });
  const reply = await response.json();
  if (!response.ok) throw new Error(typeof reply.detail === "string" ? reply.detail : "That text cannot be saved.");
  return reply;
}

// One action at a time, so that a key pressed early cannot answer an item that nobody has seen.
async function act(action) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  $("message").textContent = "";
  try {
    await action();
  } catch (error) {
    $("message").textContent = error.message;
  }
  document.body.ariaBusy = busy = false;
}

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

function asText(value, indent = "") {
  if (value === null || typeof value !== "object") return String(value);
  const line = ([name, inner]) => {
    const nested = inner !== null && typeof inner === "object";
    const start = `${indent}${Array.isArray(value) ? "-" : `${name}:`}`;
    return `${start}${nested ? "\n" : " "}${asText(inner, `${indent}    `)}`;
  };
  return Object.entries(value).map(line).join("\n");
}

function showGuideline(criterion, shown) {
  guideline = shown;
  $("criterion").textContent = batch.pairs ? "The question" : `Guideline: ${criterion}`;
  $("guideline").textContent = shown.text;
}

function showLabel(label) {
  for (const each of ["PASS", "FAIL"]) $(each).ariaPressed = each === label;
  $("why").hidden = label !== "FAIL" || batch.pairs;
}

function showScreen(screen, answer) {
  writing = screen === "own";
  for (const each of ["item", "own", "finished"]) $(each).hidden = each !== screen;
  $("answer").hidden = screen === "finished";
  saved = answer ?? {};
  showLabel(saved.label);
  for (const box of ["rationale", "note"]) $(box).value = saved[box] ?? "";
  const done = batch.items.filter((item) => item.done).length;
  Object.assign($("progress"), { max: batch.items.length, value: done });
  $("count").textContent = `${done} of ${batch.items.length} rated`;
  document.activeElement.blur();
  scrollTo(0, 0);
}

async function show(position) {
  const open = batch.items.findIndex((item) => !item.done);
  if (position >= batch.items.length && open < 0) {
    at = batch.items.length;
    return showScreen("finished");
  }
  position = position >= batch.items.length ? open : Math.max(0, position);
  const item = await call(`items/${batch.items[position].key}`);
  at = position;
  showGuideline(item.criterion, item.guideline);
  $("position").textContent = `Item ${at + 1}`;
  const fields = Object.keys(TITLES).filter((name) => item[name] || name === "output");
  $("fields").replaceChildren(
    ...fields.flatMap((name) => [
      element("h3", TITLES[name]),
      element("div", asText(item[name]), { id: `shown-${name}`, className: "text" }),
    ]),
  );
  showScreen("item", item.answer);
}

async function save(label) {
  const rationale = label === "FAIL" ? $("rationale").value : "";
  const answer = { label, rationale, note: $("note").value, guideline: guideline.digest };
  if (!writing) {
    await call(`items/${batch.items[at].key}`, answer);
    batch.items[at].done = true;
    saved = answer;
    return;
  }
  const [criterion, context, output] = ["criterion", "context", "output"].map((name) => $(`own-${name}`).value);
  if (!output.trim()) throw new Error("Write the output first.");
  await call("cases", { ...answer, criterion, context, output });
  $("own-context").value = $("own-output").value = "";
  $("message").textContent = "Your case is saved.";
}

async function answer(label) {
  if ($("answer").hidden) return;
  await save(label);
  await show(writing ? at : at + 1);
}

async function fail() {
  if (batch.pairs) return answer("FAIL");
  showLabel("FAIL");
  $("rationale").focus();
}

// What was typed is saved if it belongs to an answer, and never dropped in silence.
async function leave() {
  if (writing || $("answer").hidden) return;
  const failing = $("FAIL").ariaPressed === "true";
  const changed = (box) => $(box).value.trim() !== (saved[box] ?? "").trim();
  if (!changed("note") && !(failing && changed("rationale"))) return;
  if (!failing && !saved.label) throw new Error("Choose an answer to keep your note, or clear the note.");
  await save(failing ? "FAIL" : saved.label);
}

async function move(step) {
  await leave();
  await show(writing ? at : at + step);
}

async function write() {
  if (batch.pairs) return;
  await leave();
  batch = await call("batch");
  showScreen("own");
  $("own-criterion").onchange();
  $("own-context").focus();
}

const BUTTONS = {
  PASS: () => answer("PASS"),
  FAIL: fail,
  save: () => answer("FAIL"),
  back: () => move(-1),
  next: () => move(1),
  write,
};
const KEYS = { p: "PASS", f: "FAIL", n: "next", arrowright: "next", b: "back", arrowleft: "back", w: "write" };

for (const [id, action] of Object.entries(BUTTONS)) $(id).onclick = () => act(action);
$("own-criterion").onchange = () => showGuideline($("own-criterion").value, batch.guidelines[$("own-criterion").value]);

document.onkeydown = (event) => {
  // Enter also ends a syllable in a Korean or Japanese input method.
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const box = event.target.closest("textarea, select");
  if (box) {
    const enter = event.key === "Enter" && !event.shiftKey && ["rationale", "note"].includes(box.id);
    if (enter) event.preventDefault();
    if (enter && !$("why").hidden) $("save").click();
    else if (enter || event.key === "Escape") box.blur();
    return;
  }
  // With a keyboard in another script, a key is known by its place.
  const key = (/^[a-z]$|^Arrow/i.test(event.key) ? event.key : event.code.replace("Key", "")).toLowerCase();
  if (event.repeat || !(key in KEYS || key === "t")) return;
  event.preventDefault();
  if (key === "t") $("note").focus();
  else $(KEYS[key]).click();
};

act(async () => {
  batch = await call("batch");
  $("rater").textContent = batch.rater;
  $("write").hidden = batch.pairs;
  $("own-criterion").append(...Object.keys(batch.guidelines).map((name) => element("option", name, { value: name })));
  if (batch.pairs) {
    $("PASS").firstChild.textContent = "Same fault";
    $("FAIL").firstChild.textContent = "Another fault";
    $("note").placeholder = "";
  }
  // The last item first, so that a finished batch still shows its guideline.
  if (batch.items.every((item) => item.done)) await show(batch.items.length - 1);
  await show(batch.items.length);
});
