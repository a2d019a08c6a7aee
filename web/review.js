// The page's screens: an item, a hard case, the end of the batch, and the owner's overview.

import { $, built, button, drawBoxes, drawChoices, drawFields, drawOverview, element, listLine, saidCard } from "./review_draw.js";
import { alone, listen, meant, pause } from "./review_keys.js";
import { call, durable, entries, entry, flush, outbox, put, said, same } from "./review_outbox.js";

const BLANK = { label: "", rationale: "", note: "" };
const IDLE = 1500;

let batch;
// The place in the batch. One past the last item is the closing screen.
let at = 0;
// What is being answered: its key, place, criterion, guideline, choices, label, and saved answer.
// A hard case also has its `inputs`.
let open;
let notice = {};
let idle;

const writing = () => Boolean(open?.inputs);
const chosen = () => open.choices.find((choice) => choice.label === open.label);
const wording = () => ({ place: open.place, titles: Object.fromEntries(open.choices.map((each) => [each.label, each.title])) });
const unsaved = () => entries().filter(([, each]) => each.ready);
const savedCase = (key) => batch.cases.find((each) => each.key === key);
const refresh = async () => (batch = await call("batch").catch(() => batch));

// A rationale was written for another answer than the chosen one. A stray key must not undo that.
function overturns() {
  const given = entry(open.key)?.ready ? entry(open.key).answer : open.saved;
  if (!chosen() || given?.label === open.label) return false;
  return Boolean(given?.rationale || (!chosen().asks && $("rationale").value.trim()));
}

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
  const answer = { label: open.label, rationale: $("rationale").value, note: $("note").value, guideline: open.guideline.digest };
  if (!writing()) return answer;
  // Boxes that another criterion has keep their text too, in case the rater goes back to it.
  for (const box of $("boxes").querySelectorAll("textarea")) open.inputs[box.name] = box.value;
  return { ...answer, criterion: open.criterion, inputs: { ...open.inputs } };
}

// Why the form is no answer yet, if it is not.
function lacking() {
  const empty = writing() && batch.forms[open.criterion].inputs.find((box) => box.needed && !$(`own-${box.name}`).value.trim());
  if (empty) return `Write the ${empty.title.toLowerCase()} first.`;
  if (!chosen()) return "Choose an answer.";
  if (chosen().asks && !$("rationale").value.trim()) return open.label === "FAIL" ? "Say why it fails." : "Say why.";
}

function isSaved(answer) {
  const saved = open.saved ?? { ...BLANK, criterion: answer.criterion };
  const sameInputs = Object.entries(answer.inputs ?? {}).every(([name, words]) => words === (saved.inputs?.[name] ?? ""));
  return same(answer, saved) && sameInputs && answer.criterion === saved.criterion;
}

function keep(ready, answer = typed()) {
  const before = entry(open.key);
  ready ||= Boolean(before?.ready && !before.refusal && !lacking() && !overturns());
  // A draft keeps a rationale that its label does not need, in case the label was a slip.
  if (!chosen()?.asks && (ready || open.saved?.label === open.label)) answer.rationale = "";
  const inFlight = before?.knows.some((known) => !same(known, open.saved ?? BLANK));
  if (!ready && !inFlight && isSaved(answer)) return put(open.key);
  const knows = before?.knows ?? (open.saved ? [said(open.saved)] : []);
  put(open.key, { answer, knows, ...wording(), ready });
}

// An edit to an answer that is given needs no further press.
function edited() {
  notice = {};
  keep(false);
  clearTimeout(idle);
  if (entry(open.key)?.ready) idle = setTimeout(flush, IDLE);
  else if (open.saved?.label === open.label && !writing()) idle = setTimeout(leave, IDLE);
}

// A whole answer is saved when the person moves on. Anything less stays as a draft.
async function leave() {
  clearTimeout(idle);
  if (!open || !entry(open.key) || entry(open.key).ready || lacking() || overturns()) return;
  keep(true);
  await flush();
}

// Whether the server has taken what is open.
async function sent() {
  clearTimeout(idle);
  await flush();
  $("stuck").firstChild?.scrollIntoView();
  return !entry(open.key);
}

async function submit() {
  if (lacking()) throw new Error(lacking());
  keep(true);
  if (!chosen().asks) $("rationale").value = "";
  const wasCase = writing();
  if (!(await sent())) return;
  await show(wasCase ? at : at + 1);
  if (wasCase) notice = { text: "Your case is saved. To edit or remove it, open it from Items.", calm: true };
  pause();
}

async function withdraw() {
  if (!confirm(`${$("withdraw").textContent}?`)) return;
  // What the server has never been sent needs no word to it.
  if (open.saved || entry(open.key)?.knows.length) keep(true, { ...typed(), ...BLANK });
  else put(open.key);
  fill(BLANK);
  if (await sent()) await show(at, batch.settling);
}

function adopt(rating) {
  fill({ ...rating, note: "" });
  return submit();
}

async function choose(choice, byKey) {
  showLabel(choice.label);
  keep(false);
  // The key 1 may be the start of a 10.
  const mayGoOn = byKey && open.choices.some((each) => each !== choice && each.shortcut.startsWith(choice.shortcut));
  if (choice.asks) return $("rationale").focus();
  if (!overturns() && !mayGoOn) return submit();
  document.activeElement.blur();
  $("save").hidden = false;
  if (overturns()) notice = { text: `Press Save or Enter to answer ${choice.title}, and drop your rationale.`, calm: true };
}

function showState() {
  // A draft on an item that has since been corrected can no longer be opened.
  const opens = ([key, each]) => each.answer.inputs || !batch || batch.items.some((item) => item.key === key);
  const [waiting, drafts] = [unsaved(), entries().filter(([, each]) => !each.ready).filter(opens)];
  const refused = waiting.filter(([, each]) => each.refusal);
  const failing = waiting.length > refused.length && outbox.trouble;
  let state = batch?.items.some((item) => item.done) || batch?.cases.length ? ["saved", "Saved"] : ["", ""];
  if (drafts.length) state = ["draft", drafts.every(([key]) => key === open?.key) ? "Draft" : `${drafts.length} unsent`];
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
  $("withdraw").hidden = !open || batch.pairs || !(open.saved || entry(open.key));
  const what = open?.saved ? `Withdraw ${batch.settling ? "the settlement" : "my answer"}` : "Discard this";
  $("withdraw").textContent = writing() ? "Remove this case" : what;
  const done = batch.items.filter((item) => item.done).length;
  Object.assign($("progress"), { max: batch.items.length || 1, value: done });
  $("count").textContent = `${done} of ${batch.items.length} ${batch.settling ? "settled" : "rated"}`;
  const left = [...waiting, ...drafts].map(([, each]) => each.place.toLowerCase());
  $("remaining").textContent = left.length
    ? `Not saved yet: what you wrote for ${left.join(", ")}. Open it from Items.`
    : "All are saved. You can go back to correct one, or close the page.";
}

function stuckCard([key, mine]) {
  const on = (action) => (event) => meant(event) && act(action);
  const decide = (next) =>
    on(async () => {
      put(key, next);
      await flush();
      await refresh();
      if (open?.key === key) await (writing() && savedCase(key) ? showOwn(key) : show(at));
      pause();
    });
  const again = { ...mine, knows: [...mine.knows, ...(mine.theirs ? [mine.theirs] : [])], refusal: "" };
  const edit = on(() => leave().then(() => showOwn(key)));
  const mend = mine.answer.inputs ? button("Edit it", edit) : button("Try again", decide(again));
  const cards = mine.theirs
    ? [
        saidCard("Saved elsewhere", mine.titles[mine.theirs.label] ?? mine.theirs.label, mine.theirs, button("Keep that answer", decide())),
        saidCard("Given here", mine.titles[mine.answer.label], mine.answer, button("Save this one instead", decide(again))),
      ]
    : [saidCard("Given here", mine.titles[mine.answer.label], mine.answer, mend, button("Discard it", decide()))];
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
  $("explaining").hidden = !chosen()?.asks;
  $("save").hidden = !chosen() || !(chosen().asks || writing() || overturns());
  $("asks").textContent = chosen()?.asks ?? "";
}

function fill(answer) {
  for (const box of ["rationale", "note"]) $(box).value = answer[box] ?? "";
  showLabel(answer.label);
}

function showForm() {
  showGuideline(open.criterion, open.guideline);
  const question = batch.settling ? "Or settle it yourself, on" : "Your answer on";
  $("question").textContent = batch.pairs ? "Do the two reasons name the same fault?" : `${question} ${open.criterion}`;
  drawChoices(open.choices, (event, choice) => meant(event) && act(() => choose(choice)));
}

function showScreen(screen) {
  for (const each of ["item", "own", "finished", "overview"]) $(each).hidden = each !== screen;
  $("answer").hidden = !open;
  $("next").hidden = $("escape").hidden = !open;
  document.querySelector("nav").hidden = document.querySelector("aside").hidden = screen === "overview";
  $("write").hidden = batch.pairs || batch.settling;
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
  position = Math.max(0, position);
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
  try {
    await showItem(batch.items[position].key, `${batch.settling ? "Disagreement" : "Item"} ${position + 1}`);
  } catch (error) {
    if (error.status !== 404) throw error;
    // The owner has corrected the item meanwhile.
    batch = await call("batch");
    return show(position, overview);
  }
  at = position;
}

function showCase(criterion) {
  Object.assign(open, { criterion, guideline: batch.guidelines[criterion], choices: batch.forms[criterion].choices });
  $("own-criterion").value = criterion;
  showForm();
  drawBoxes(batch.forms[criterion].inputs, open.inputs);
  $("structured").hidden = !batch.forms[criterion].inputs.some((box) => box.takes_json);
  showLabel(chosen() ? open.label : "");
}

// It needs nothing from the server, so a case that waits to be sent can be edited too.
function showOwn(key) {
  const saved = savedCase(key)?.answer;
  const answer = entry(key)?.answer ?? saved ?? BLANK;
  const criteria = Object.keys(batch.forms);
  const criterion = [answer.criterion, open?.criterion, criteria[0]].find((name) => criteria.includes(name));
  open = { key, place: "Your hard case", inputs: { ...answer.inputs }, saved };
  showCase(criterion);
  fill(answer);
  showScreen("own");
  $("boxes").querySelector("textarea").focus();
}

// It takes up a case that was left unfinished, or else starts one.
async function write() {
  await leave();
  await refresh();
  const draft = entries().find(([key, each]) => each.answer.inputs && !each.ready && !savedCase(key));
  showOwn(draft?.[0] ?? crypto.getRandomValues(new BigUint64Array(1))[0].toString(36));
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
  const unsent = entries()
    .filter(([key, each]) => each.answer.inputs && !savedCase(key))
    .map(([key, { answer }]) => ({ key, preview: Object.values(answer.inputs).findLast(Boolean), criterion: answer.criterion }));
  const lines = [
    ...batch.items.map((item, position) => line(item, `${position + 1}`, () => show(position))),
    ...[...batch.cases, ...unsent].map((item) => line(item, "Own", () => showOwn(item.key))),
  ];
  $("lines").replaceChildren();
  for (const each of lines) $("lines").append(each);
  const done = batch.items.filter((item) => item.done).length;
  $("left").textContent = `${done} done, ${batch.items.length - done} left`;
}

async function list() {
  await leave();
  const key = batch.items[at]?.key;
  await refresh();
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
    $("own-criterion").replaceChildren(...Object.keys(batch.forms).map((name) => element("option", { value: name }, name)));
    if (batch.pairs) $("note").placeholder = "";
    // A reload stays where it was.
    const key = location.hash.slice(1);
    const position = batch.items.findIndex((item) => item.key === key);
    // The last item first, so that finished pairs of reasons still show their question.
    if (batch.pairs) await show(batch.items.length - 1);
    await show(position < 0 ? batch.items.length : position, batch.settling);
    if (savedCase(key) || entry(key)?.answer.inputs) showOwn(key);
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
  withdraw,
  all: list,
  settle: () => show(batch.items.some((item) => !item.done) ? batch.items.length : 0),
};
const KEYS = { n: "next", arrowright: "next", b: "back", arrowleft: "back", w: "write", l: "all", enter: "save" };

for (const [id, action] of Object.entries(BUTTONS)) {
  $(id).onclick = (event) => batch && (id !== "save" || meant(event)) && act(action);
}
$("close").onclick = () => $("list").close();
$("only").onchange = showList;
$("work").oninput = (event) => {
  if (event.target === $("own-criterion")) showCase(event.target.value);
  edited();
};

listen(() => {
  const offered = Object.entries(KEYS).filter(([, id]) => !$(id).hidden && (open || id !== "save"));
  const choices = (open?.choices ?? []).filter((choice) => choice.shortcut);
  return new Map([
    ...offered.map(([key, id]) => [key, () => batch && act(BUTTONS[id])]),
    ...choices.map((choice) => [choice.shortcut, () => act(() => choose(choice, true))]),
    ["t", () => $("note").focus()],
  ]);
});

outbox.addEventListener("change", showState);
outbox.addEventListener("saved", ({ detail: { key, answer } }) => {
  const done = Boolean(answer.label);
  if (key === open?.key) open.saved = done ? answer : undefined;
  Object.assign(batch?.items.find((item) => item.key === key) ?? {}, { done, label: answer.label });
  if (batch && answer.inputs) refresh().then(showState);
  notice = {};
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
