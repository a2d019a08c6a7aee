// The page's screens: an item, a hard case, the end of the batch, and the owner's overview.

import { $, built, button, drawBoxes, drawChoices, drawFields, drawOverview, element, listLine, saidCard } from "./review_draw.js";
import { alone, listen, meant, pause } from "./review_keys.js";
import { call, durable, entries, entry, flush, outbox, put, said, same } from "./review_outbox.js";

const BLANK = { label: "", rationale: "", note: "" };
const CASE = "case";
const IDLE = 1500;

let batch;
// The place in the batch. One past the last item is the closing screen.
let at = 0;
// What is being answered: its key, place, criterion, guideline, choices, label, and saved answer.
let open;
let notice = {};
let idle;

const writing = () => open?.key === CASE;
const chosen = () => open.choices.find((choice) => choice.label === open.label);
const wording = () => ({ place: open.place, titles: Object.fromEntries(open.choices.map((each) => [each.label, each.title])) });
const unsaved = () => entries().filter(([, each]) => each.ready);

function act(action) {
  return alone(async () => {
    notice = {};
    try {
      await action();
    } catch (error) {
      notice = { text: error.message };
    }
    showState();
  });
}

function typed() {
  const rationale = chosen()?.asks ? $("rationale").value : "";
  const answer = { label: open.label, rationale, note: $("note").value, guideline: open.guideline.digest };
  if (!writing()) return answer;
  const inputs = Object.fromEntries([...$("boxes").querySelectorAll("textarea")].map((box) => [box.name, box.value]));
  return { ...answer, criterion: open.criterion, inputs };
}

// Why the form is no answer yet, if it is not.
function lacking() {
  const empty = writing() && batch.forms[open.criterion].inputs.find((box) => box.needed && !$(`own-${box.name}`).value.trim());
  if (empty) return `Write the ${empty.title.toLowerCase()} first.`;
  if (!chosen()) return "Choose an answer.";
  if (chosen().asks && !$("rationale").value.trim()) return open.label === "FAIL" ? "Say why it fails." : "Say why.";
}

function keep(ready) {
  const answer = typed();
  // Boxes that another criterion has keep their text too, in case the rater goes back to it.
  if (writing()) answer.inputs = open.inputs = { ...open.inputs, ...answer.inputs };
  const before = entry(open.key);
  const written = Object.values(answer.inputs ?? {}).some((words) => words.trim());
  const inFlight = before?.knows.some((known) => !same(known, open.saved ?? BLANK));
  if (!ready && !written && !inFlight && same(answer, open.saved ?? BLANK)) return put(open.key);
  const knows = before?.knows ?? (open.saved ? [said(open.saved)] : []);
  put(open.key, { answer, knows, ...wording(), ready: ready || Boolean(before?.ready && !lacking()) });
}

// An edit to an answer that is given needs no further press.
function edited() {
  notice = {};
  keep(false);
  clearTimeout(idle);
  if (entry(open.key)?.ready) idle = setTimeout(flush, IDLE);
  else if (open.saved?.label === open.label) idle = setTimeout(leave, IDLE);
}

// A whole answer is saved when the person moves on. Anything less stays as a draft.
async function leave() {
  clearTimeout(idle);
  if (!open || writing() || !entry(open.key) || entry(open.key).ready || lacking()) return;
  keep(true);
  await flush();
}

async function submit() {
  if (lacking()) throw new Error(lacking());
  clearTimeout(idle);
  let key = open.key;
  if (writing()) {
    put((key = `${CASE}-${Date.now()}`), { answer: typed(), knows: [], ...wording(), ready: true });
    put(CASE);
    Object.assign(open, { inputs: {}, label: "" });
    showCase(open.criterion);
    fill(BLANK);
  } else keep(true);
  showState();
  await flush();
  if (entry(key)) return $("stuck").firstChild?.scrollIntoView();
  await show(writing() ? at : at + 1);
  if (key.startsWith(CASE)) notice = { text: "Your case is saved.", calm: true };
  pause();
}

function adopt(rating) {
  fill({ ...rating, note: "" });
  return submit();
}

async function choose(choice) {
  showLabel(choice.label);
  keep(false);
  if (!choice.asks) return submit();
  $("rationale").focus();
}

function showState() {
  const [waiting, drafts] = [unsaved(), entries().filter(([, each]) => !each.ready)];
  const refused = waiting.filter(([, each]) => each.refusal);
  const failing = waiting.length > refused.length && outbox.trouble;
  let state = batch?.items.some((item) => item.done) || batch?.cases.length ? ["saved", "Saved"] : ["", ""];
  if (drafts.some(([key]) => !open || key === open.key)) state = ["draft", "Draft"];
  if (waiting.length) state = failing || refused.length ? ["unsaved", "Not saved"] : ["saving", "Saving…"];
  [$("state").className, $("state").textContent] = state;

  const kept = durable() ? "It is kept in this browser" : "Keep this page open: it is kept nowhere else";
  const warning = failing && `${outbox.trouble} Your answer is not saved yet. ${kept}, and will be sent by itself.`;
  const message = warning || notice.text || (refused.length ? "An answer needs your decision." : "");
  if ($("message").textContent !== message) $("message").textContent = message;
  $("message").className = !warning && notice.calm ? "calm" : "";
  const stuck = JSON.stringify(refused);
  if ($("stuck").drawn !== stuck) Object.assign($("stuck"), { drawn: stuck }).replaceChildren(...refused.map(stuckCard));

  if (!batch) return;
  const done = batch.items.filter((item) => item.done).length;
  Object.assign($("progress"), { max: batch.items.length || 1, value: done });
  $("count").textContent = `${done} of ${batch.items.length} ${batch.settling ? "settled" : "rated"}`;
  const left = entries().map(([, each]) => each.place.toLowerCase());
  $("remaining").textContent = left.length
    ? `Not saved yet: what you wrote for ${left.join(", ")}. Open it from Items.`
    : "All are saved. You can go back to correct one, or close the page.";
}

function stuckCard([key, mine]) {
  const decide = (next) => (event) =>
    meant(event) &&
    act(async () => {
      put(key, next);
      await flush();
      batch = await call("batch");
      if (open?.key === key) await showItem(key, open.place);
      pause();
    });
  const again = { ...mine, knows: [...mine.knows, ...(mine.theirs ? [mine.theirs] : [])], refusal: "" };
  const cards = mine.theirs
    ? [
        saidCard("Saved elsewhere", mine.titles[mine.theirs.label] ?? mine.theirs.label, mine.theirs, button("Keep that answer", decide())),
        saidCard("Given here", mine.titles[mine.answer.label], mine.answer, button("Save this one instead", decide(again))),
      ]
    : [saidCard("Given here", mine.titles[mine.answer.label], mine.answer, button("Try again", decide(again)), button("Discard it", decide()))];
  const parts = [element("h2", {}, `${mine.place} is not saved`), element("p", {}, mine.refusal), element("div", {}, ...cards)];
  return element("div", { className: "card stuck" }, ...parts);
}

function showGuideline(criterion, guideline) {
  $("criterion").textContent = batch.pairs ? "The question" : `Guideline: ${criterion}`;
  // A rater who folded it away must still see a text that is new to them.
  if ($("rules").shown !== guideline.text) Object.assign($("rules"), { shown: guideline.text, open: true, fresh: true });
  $("guideline").replaceChildren(built(guideline.layout));
}

function showLabel(label) {
  open.label = label;
  for (const each of $("choices").children) each.ariaPressed = each.value === label;
  $("why").hidden = !chosen()?.asks;
  $("asks").textContent = chosen()?.asks ?? "";
}

function fill(answer) {
  showLabel(answer.label);
  for (const box of ["rationale", "note"]) $(box).value = answer[box] ?? "";
}

function showForm() {
  showGuideline(open.criterion, open.guideline);
  drawChoices(open.choices, (event, choice) => meant(event) && act(() => choose(choice)));
}

function showScreen(screen) {
  for (const each of ["item", "own", "finished", "overview"]) $(each).hidden = each !== screen;
  $("answer").hidden = !open;
  $("next").hidden = $("escape").hidden = !open;
  document.querySelector("nav").hidden = document.querySelector("aside").hidden = screen === "overview";
  $("write").hidden = batch.pairs || batch.settling || writing();
  history.replaceState(null, "", open ? `#${open.key}` : location.pathname);
  document.activeElement.blur();
  // On a phone the guideline lies above the item, and once read it can be scrolled past.
  const below = $("work").offsetTop > $("rules").parentElement.offsetTop + 20 && $("work").offsetLeft < 40;
  scrollTo(0, below && !$("rules").fresh ? $("work").offsetTop - document.querySelector("header").offsetHeight - 12 : 0);
  $("rules").fresh = false;
}

async function showItem(key, place) {
  const item = await call(`items/${key}`);
  clearTimeout(idle);
  const choices = batch.choices ?? batch.forms[item.criterion].choices;
  open = { key, place, criterion: item.criterion, guideline: item.guideline, choices, saved: item.answer };
  $("position").textContent = place;
  showForm();
  drawFields(item.fields);
  const take = (rating) => (event) => meant(event) && act(() => adopt(rating));
  const card = (rating) => saidCard(rating.rater, wording().titles[rating.label] ?? rating.label, rating, button("Settle on this", take(rating)));
  $("ratings").replaceChildren(...(item.ratings ?? []).map(card));
  fill(entry(key)?.answer ?? item.answer ?? BLANK);
  showScreen("item");
}

async function show(position, overview = false) {
  if (position >= batch.items.length) {
    batch = await call("batch");
    position = overview ? -1 : batch.items.findIndex((item) => !item.done);
    if (position < 0) {
      [at, open] = [batch.items.length, undefined];
      const [first] = Object.entries(batch.guidelines);
      if (first && !$("rules").shown) showGuideline(...first);
      if (batch.settling) drawOverview(batch);
      return showScreen(batch.settling ? "overview" : "finished");
    }
  }
  position = Math.max(0, position);
  await showItem(batch.items[position].key, `${batch.settling ? "Disagreement" : "Item"} ${position + 1}`);
  at = position;
}

function showCase(criterion) {
  Object.assign(open, { criterion, guideline: batch.guidelines[criterion], choices: batch.forms[criterion].choices });
  $("own-criterion").value = criterion;
  showForm();
  drawBoxes(batch.forms[criterion].inputs, open.inputs);
  $("structured").hidden = !batch.forms[criterion].takes_json;
  showLabel(chosen() ? open.label : "");
}

async function write() {
  if ($("write").hidden) return;
  await leave();
  batch = await call("batch").catch(() => batch);
  const draft = entry(CASE)?.answer;
  const criteria = Object.keys(batch.forms);
  const criterion = [draft?.criterion, open?.criterion, criteria[0]].find((name) => criteria.includes(name));
  open = { key: CASE, place: "Your hard case", inputs: draft?.inputs ?? {} };
  showCase(criterion);
  fill(draft ?? BLANK);
  showScreen("own");
  $("boxes").querySelector("textarea").focus();
}

async function move(step) {
  const inBatch = !open || open.key === batch.items[at]?.key;
  await leave();
  const position = inBatch ? at + step : at;
  await show(position, batch.settling);
}

function showList() {
  const jump = (action) => () => {
    $("list").close();
    act(() => leave().then(action));
  };
  const line = (item, number, action) => {
    const criterion = Object.keys(batch.forms).length > 1 && item.criterion;
    const made = listLine(item, number, entry(item.key), criterion, jump(action));
    return Object.assign(made, { ariaCurrent: item.key === open?.key, hidden: $("only").checked && item.done && !entry(item.key) });
  };
  const draft = entry(CASE) && { key: CASE, preview: "Your hard case", criterion: entry(CASE).answer.criterion };
  const lines = [
    ...batch.items.map((item, position) => line(item, `${position + 1}`, () => show(position))),
    ...batch.cases.map((item) => line(item, "Own", () => showItem(item.key, "Your hard case"))),
    ...(draft ? [line(draft, "Own", () => writing() || write())] : []),
  ];
  $("lines").replaceChildren();
  for (const each of lines) $("lines").append(each);
  const done = batch.items.filter((item) => item.done).length;
  $("left").textContent = `${done} done, ${batch.items.length - done} left`;
}

async function list() {
  await leave();
  const key = batch.items[at]?.key;
  batch = await call("batch").catch(() => batch);
  at = key ? Math.max(0, batch.items.findIndex((item) => item.key === key)) : batch.items.length;
  showList();
  $("list").showModal();
  $("lines").querySelector("[aria-current=true]")?.focus();
}

async function start() {
  await flush();
  try {
    batch = await call("batch");
    $("rater").textContent = batch.settling ? "Settling" : batch.rater;
    $("noting").hidden = batch.settling;
    $("instead").hidden = !batch.settling;
    $("own-criterion").replaceChildren(...Object.keys(batch.forms).map((name) => element("option", { value: name }, name)));
    if (batch.pairs) $("note").placeholder = "";
    // A reload stays where it was.
    const key = location.hash.slice(1);
    const position = batch.items.findIndex((item) => item.key === key);
    // The last item first, so that finished pairs of reasons still show their question.
    if (batch.pairs) await show(batch.items.length - 1);
    await show(position < 0 ? batch.items.length : position, batch.settling);
    if (key === CASE) await write();
  } catch (error) {
    setTimeout(() => act(start), 2000);
    throw error;
  }
}

const BUTTONS = {
  save: submit,
  back: () => move(-1),
  next: () => move(1),
  write,
  all: list,
  settle: () => show(batch.items.some((item) => !item.done) ? batch.items.length : 0),
};
const KEYS = { n: "next", arrowright: "next", b: "back", arrowleft: "back", w: "write", l: "all" };

for (const [id, action] of Object.entries(BUTTONS)) {
  $(id).onclick = (event) => batch && (id !== "save" || meant(event)) && act(action);
}
$("close").onclick = () => $("list").close();
$("only").onchange = showList;
$("work").oninput = (event) => {
  if (event.target === $("own-criterion")) showCase(event.target.value);
  edited();
};

listen(
  (key) => {
    const choice = open?.choices.find((each) => each.shortcut === key);
    if (choice) return () => act(() => choose(choice));
    if (key === "t") return () => $("note").focus();
    return Object.hasOwn(KEYS, key) && (() => $(KEYS[key]).click());
  },
  () => act(submit),
);

outbox.addEventListener("change", showState);
outbox.addEventListener("saved", ({ detail: { key, answer } }) => {
  if (key === open?.key) open.saved = answer;
  Object.assign(batch?.items.find((item) => item.key === key) ?? {}, { done: true, label: answer.label });
  notice = key.startsWith(CASE) ? { text: "Your case is saved.", calm: true } : {};
});

// The owner's overview follows the raters as they work.
setInterval(async () => {
  const fresh = !$("overview").hidden && !document.hidden && (await call("batch").catch(() => {}));
  if (!fresh || $("overview").hidden) return;
  [batch, at] = [fresh, fresh.items.length];
  drawOverview(batch);
  showState();
}, 5000);

act(start);
