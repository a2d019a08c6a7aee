// Builds the page's parts. Users' text goes in as text nodes alone, so it is never read as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  for (const child of children) if (child) made.append(child);
  return made;
}

// A tree from review_layout.py.
export function built(node) {
  if (typeof node === "string") return node;
  const made = element(node.tag, { className: node.kind });
  if (node.start !== null) made.start = node.start;
  for (const child of node.children) made.append(built(child));
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
const text = (words) => words && element("div", { className: "text" }, words);
const hint = (words) => words && element("span", { className: "hint" }, words);
const tag = (words, kind) => element("span", { className: `tag ${kind}` }, words);
const labelTag = (label) => tag(label, ["PASS", "FAIL"].includes(label) ? label : "done");

export function drawFields(fields) {
  const compared = fields.filter((field) => field.judged).length > 1;
  const parts = fields.map(({ name, title, judged, layout }) => {
    const side = judged ? compared : name.endsWith("_reason");
    const className = `field${judged ? " judged" : ""}${side ? " side" : ""}`;
    return element("div", { className }, element("h3", {}, title), element("div", { id: `shown-${name}` }, built(layout)));
  });
  // On a phone, two long texts are easier to read one under the other.
  const long = parts.some((part) => part.matches(".side") && part.textContent.length > 160);
  for (const part of parts) part.classList.toggle("long", long);
  $("fields").replaceChildren(...parts);
}

export function drawChoices(choices, onclick) {
  const made = choices.map((choice, at) => {
    const id = ["PASS", "FAIL"].includes(choice.label) ? choice.label : `choice-${at + 1}`;
    const key = choice.shortcut && element("kbd", {}, choice.shortcut.toUpperCase());
    const properties = { id, type: "button", value: choice.label, onclick: (event) => onclick(event, choice) };
    return element("button", properties, element("span", {}, choice.title), " ", key);
  });
  $("choices").replaceChildren(...made);
}

export function saidCard(who, label, answer, ...more) {
  const head = element("div", {}, element("b", {}, who), labelTag(label ?? "Withdrawn"));
  const order = answer.shown_first && `Saw ${answer.shown_first} as output 1`;
  const note = answer.note && `Note: ${answer.note}`;
  return element("div", { className: "said" }, head, text(answer.rationale), hint(note), hint(order), ...more);
}

export function drawBoxes(inputs, values) {
  const box = ({ name, title }) => {
    const properties = { id: `own-${name}`, name, rows: 3, dir: "auto", maxLength: 100000, value: values[name] ?? "" };
    return element("label", {}, title, element("textarea", properties));
  };
  $("boxes").replaceChildren(...inputs.map(box));
}

export function listLine(item, number, kept, criterion, onclick) {
  let state = item.done ? labelTag(item.label) : tag("To do", "");
  if (kept) state = kept.ready ? tag("Not saved", "unsaved") : tag("Draft", "draft");
  const parts = [element("span", { className: "number" }, number), element("span", { className: "preview", dir: "auto" }, item.preview)];
  return element("button", { type: "button", onclick }, ...parts, hint(criterion), state);
}

export function drawOverview({ raters, size, items }) {
  const line = ([name, done]) => [
    element("span", {}, name),
    element("progress", { max: size, value: done, ariaLabel: name }),
    hint(`${done} of ${size}`),
  ];
  $("raters").replaceChildren(...raters.flatMap(line));
  const complete = raters.every(([, done]) => done === size);
  const left = items.filter((item) => !item.done).length;
  const found = `disagree on ${items.length} of ${size} items`;
  let outcome = `The raters ${found}, and ${left ? `${left} ${left === 1 ? "is" : "are"} left to settle` : "all are settled"}.`;
  if (!items.length) outcome = "The raters agree on every item.";
  $("outcome").textContent = complete ? outcome : `The batch is not complete. So far the raters ${found}.`;
  $("then").textContent =
    complete && !left
      ? "Stop rart review with Ctrl-C, and run the command that it printed when it started."
      : "What you settle becomes the row's label and rationale. The raters' own ratings stay as they gave them.";
  $("settle").hidden = !items.length;
  $("settle").textContent = !complete ? "See the disagreements so far" : left ? "Settle them" : "Look at them again";
}
