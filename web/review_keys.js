// Keys and clicks count only when they can be meant for what is on the screen.

const PAUSE = 400;
const TYPING = 900;
const DIGITS = 2000;
let paused;
let working = false;

function show() {
  document.body.ariaBusy = Boolean(working || paused);
  for (const button of document.querySelectorAll("#choices button, #save")) button.ariaDisabled = document.body.ariaBusy;
}

// Nothing can be answered for a moment, so a second click or more typing does not reach a new item.
export function pause(time = PAUSE) {
  clearTimeout(paused);
  paused = setTimeout(() => {
    paused = undefined;
    show();
  }, time);
  show();
}

// One action at a time. The others are dropped, not queued: they were meant for the old screen.
export async function alone(action) {
  if (working) return;
  working = true;
  show();
  try {
    await action();
  } finally {
    working = false;
    show();
  }
}

export const meant = (event) => !paused && event.detail < 2;

// Wherever the second half of a double click on an answer lands, it does nothing. It would take the
// cursor out of the rationale's box, and the rationale's letters would then be shortcuts.
let answered = false;
for (const type of ["mousedown", "click"]) {
  const guard = (event) => {
    if (event.detail < 2) answered = Boolean(event.target.closest?.("#choices, #save, #ratings button"));
    else if (answered) {
      event.preventDefault();
      event.stopPropagation();
    }
  };
  addEventListener(type, guard, true);
}

// `shortcuts` gives the actions by their keys. A grade such as 10 or -1 takes several keys.
export function listen(shortcuts) {
  let begun;
  document.onkeydown = (event) => {
    // Enter also ends a syllable in a Korean or Japanese input method.
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.key === "Shift") return;
    if (document.querySelector("dialog[open]")) return;
    const actions = shortcuts();
    const opens = (keys) => /^-?[\d.]*$/.test(keys) && [...actions.keys()].some((each) => each.startsWith(keys));
    const longer = begun && event.timeStamp - begun.at < DIGITS && begun.keys + event.key;
    const goesOn = longer && opens(longer);
    begun = undefined;
    const box = event.target.closest("textarea, select");
    // The 1 of a 10 has put the cursor in the rationale's box.
    if (box && !goesOn) {
      if (event.key === "Escape") box.blur();
      if (event.key !== "Enter" || event.shiftKey || box.id !== "rationale") return;
      event.preventDefault();
      if (!event.repeat) actions.get("enter")?.();
      return;
    }
    if (event.key === "Enter" && event.target.closest("button, summary")) return;
    // With a keyboard in another script, a key is known by its place.
    const known = /^[a-z\d]$|^Arrow|^Enter$/i.test(event.key) || opens(event.key);
    const keys = goesOn ? longer : (known ? event.key : event.code.replace(/^Key|^Digit/, "")).toLowerCase();
    const action = actions.get(keys);
    if (action || goesOn) event.preventDefault();
    const waiting = working || paused;
    if (!waiting && opens(keys)) begun = { keys, at: event.timeStamp };
    if (action && !waiting) return event.repeat || action();
    // A letter that is no shortcut shows that someone is writing, and the next may be a P.
    if (!action && /^\p{L}$/u.test(event.key)) pause(TYPING);
    else if (waiting && event.key.length === 1) pause(action ? PAUSE : TYPING);
  };
}
