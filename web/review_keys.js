// Keys and clicks count only when they can be meant for what is on the screen.

const PAUSE = 400;
const TYPING = 900;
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

// `shortcut` gives a key's action, if it has one. `submit` is for Enter in the rationale's box.
export function listen(shortcut, submit) {
  document.onkeydown = (event) => {
    // Enter also ends a syllable in a Korean or Japanese input method.
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    if (document.querySelector("dialog[open]")) return;
    const box = event.target.closest("textarea, select");
    if (box) {
      if (event.key === "Escape") box.blur();
      if (event.key !== "Enter" || event.shiftKey || box.id !== "rationale") return;
      event.preventDefault();
      if (!event.repeat) submit();
      return;
    }
    // With a keyboard in another script, a key is known by its place.
    const known = /^[a-z\d]$|^Arrow/i.test(event.key);
    const action = shortcut((known ? event.key : event.code.replace(/^Key|^Digit/, "")).toLowerCase());
    if (action) event.preventDefault();
    const waiting = working || paused;
    if (action && !waiting) return event.repeat || action();
    // A letter that is no shortcut shows that someone is writing, and the next may be a P.
    if (!action && /^\p{L}$/u.test(event.key)) pause(TYPING);
    else if (waiting && event.key.length === 1) pause(action ? PAUSE : TYPING);
  };
}
