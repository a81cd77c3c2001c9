// Connects the buttons, the keys, the fields and the pointer to the commands, and starts the page.

// By the id of their buttons.
const COMMANDS = {
  previous: () => playAction(previousAction()),
  next: () => playAction(nextAction()),
  doubt: playLeastSure,
  back: () => stepFrames(-1),
  forward: () => stepFrames(1),
  in: () => setZoom(zoom * 2),
  out: () => setZoom(zoom / 2),
  "start-here": () => moveEdgeHere("start"),
  "end-here": () => moveEdgeHere("end"),
  both: toggleMovesBoth,
  check: checkSelected,
  split: splitSelected,
  merge: mergeSelected,
  delete: deleteSelected,
  add: addHere,
  watched: openWatched,
  undo,
  redo,
  reset,
  save,
};

const KEYS = {
  " ": playOrPause,
  p: COMMANDS.previous,
  n: COMMANDS.next,
  u: COMMANDS.doubt,
  arrowleft: COMMANDS.back,
  arrowright: COMMANDS.forward,
  "[": COMMANDS["start-here"],
  "]": COMMANDS["end-here"],
  b: COMMANDS.both,
  l: () => byId("edit-verb").select(),
  c: COMMANDS.check,
  s: COMMANDS.split,
  m: COMMANDS.merge,
  delete: COMMANDS.delete,
  backspace: COMMANDS.delete,
  a: COMMANDS.add,
  w: COMMANDS.watched,
  "ctrl+z": undo,
  "ctrl+shift+z": redo,
  "ctrl+y": redo,
  "ctrl+s": save,
};
// The keys that go on while they are held down.
const REPEATING_KEYS = ["arrowleft", "arrowright", "ctrl+z", "ctrl+shift+z", "ctrl+y"];
// A pointer that moves less than this on a handle has clicked, and not dragged.
const DRAG_PIXELS = 3;

let wasTypingRefused = false;
// The edge that is being dragged, or null.
let drag = null;

// Leaves a field, which applies what was typed in it. Returns false if that was refused.
function finishTyping() {
  wasTypingRefused = false;
  if (isTyping()) document.activeElement.blur();
  return !wasTypingRefused;
}

// After a refusal the command waits, or its message would hide the reason.
function run(command) {
  if (finishTyping()) attempt(command);
}

function connectButtons() {
  for (const [id, command] of Object.entries(COMMANDS)) byId(id).onclick = () => run(command);
  // A click moves no focus. So Space cannot repeat a button, and a field is not applied, which
  // redraws the page, between the press and the release.
  addEventListener("mousedown", (event) => {
    if (dialog.open || !event.target.closest("button, #rows, #track, #overview")) return;
    event.preventDefault();
    if (!isTyping()) document.activeElement.blur();
  });
  byId("theme").addEventListener("click", finishTyping);
}

function keyName(event) {
  const key = event.key.toLowerCase();
  // AltGr, which some keyboards need for brackets, arrives as Ctrl and Alt.
  const hasControl = (event.ctrlKey && !event.altKey) || event.metaKey;
  if (hasControl) return event.shiftKey ? `ctrl+shift+${key}` : `ctrl+${key}`;
  if (event.altKey && key.startsWith("arrow")) return `alt+${key}`;
  return key;
}

function onKey(event) {
  // A choice from a field's suggestions arrives as an event without a key.
  if (dialog.open || drag || !event.key || event.isComposing) return;
  const key = keyName(event);
  if (isTyping() && key !== "ctrl+s") {
    if (key === "escape") drawFields(selectedAction());
    if (key === "escape" || key === "enter") finishTyping();
    return;
  }
  // Space belongs to a button that was reached with Tab and to the filter, and the player handles it itself.
  if (key === " " && event.target.matches("button, select, video")) return;
  if (!Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  if (!event.repeat || REPEATING_KEYS.includes(key)) run(KEYS[key]);
}

function connectField(name, apply) {
  const field = byId(`edit-${name}`);
  // The video may play on while the person types.
  field.onfocus = () => choose(selectedAction());
  field.onchange = () => {
    const typed = field.value;
    wasTypingRefused = !attempt(() => apply(typed));
  };
}

function connectFields() {
  for (const part of PARTS) connectField(part, (typed) => relabelSelected(part, typed));
  for (const edge of ["start", "end"]) {
    connectField(edge, (typed) => moveSelectedEdge(edge, requireTime(typed)));
    byId(`edit-${edge}`).onkeydown = (event) => {
      const frames = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!frames) return;
      event.preventDefault();
      const typed = event.target.value;
      attempt(() => moveSelectedEdge(edge, requireTime(typed) + frames * frameSeconds));
    };
  }
}

function connectList() {
  byId("rows").onclick = (event) => {
    const row = event.target.closest("tr");
    if (!row) return;
    finishTyping();
    playAction(actionAt(state.spans, Number(row.dataset.start)));
  };
}

function connectFilter() {
  byId("filter").onchange = (event) => {
    state.filter = event.target.value;
    draw();
  };
}

function momentUnder(pointer, strip) {
  const { left, width } = strip.getBoundingClientRect();
  return clamp((data.seconds * (pointer.clientX - left)) / width, 0, data.seconds);
}

// A click on the ruler moves only the playhead. Anywhere else, it also selects what is there.
function connectStrip() {
  for (const strip of [track, byId("overview")]) {
    strip.onclick = (event) => {
      const moment = momentUnder(event, strip);
      const isOnRuler = Boolean(event.target.closest("#ruler"));
      finishTyping();
      if (isOnRuler) seek(moment);
      else goTo(moment);
    };
  }
  viewport.onscroll = drawRuler;
  new ResizeObserver(drawRuler).observe(viewport);
}

function startDrag(event, edge) {
  finishTyping();
  catchUp();
  const action = selectedAction();
  if (!action || event.button !== 0) return;
  video.pause();
  choose(action);
  event.target.setPointerCapture(event.pointerId);
  const offset = action[edge] - momentUnder(event, track);
  drag = { spans: state.spans, action, edge, offset, fromPixel: event.clientX, moment: null };
}

// Shows the edge where it would land. It stops at whatever is in its way.
function continueDrag(event) {
  if (!drag) return;
  if (drag.moment === null && Math.abs(event.clientX - drag.fromPixel) < DRAG_PIXELS) return;
  const { spans, action, edge, offset } = drag;
  const { earliest, latest } = edgeLimits(spans, action, edge, state.movesBoth);
  drag.moment = clamp(momentUnder(event, track) + offset, earliest.moment, latest.moment);
  const strokes = moveEdge(spans, action, edge, drag.moment, state.movesBoth);
  const moved = strokes.at(-1);
  showCorrections(painted(state.work.corrections, strokes));
  choose(moved);
  draw();
  seek(edge === "start" ? moved.start : lastFrameOf(moved), { scrolls: false });
}

function cancelDrag() {
  if (!drag) return;
  showCorrections(state.work.corrections);
  choose(drag.action);
  drag = null;
  draw();
}

function finishDrag(event) {
  if (!drag) return;
  const { edge, moment } = drag;
  cancelDrag();
  if (moment === null) goTo(momentUnder(event, track));
  else attempt(() => moveSelectedEdge(edge, moment));
}

function connectHandles() {
  for (const handle of handles) {
    handle.onpointerdown = (event) => startDrag(event, handle.dataset.edge);
    handle.onpointermove = continueDrag;
    handle.onpointerup = finishDrag;
    handle.onpointercancel = cancelDrag;
    handle.onclick = (event) => event.stopPropagation();
  }
}

function startPage() {
  setWork(loadWork());
  if (state.work.corrections.length > 0) say("Your edits are back.");
  byId("truth")?.append(...data.truth.map((action) => bar(action, "verb", nameOf(action))));
  // The folder's index links to one action of a video.
  state.filter = new URLSearchParams(location.hash.slice(1)).get("action") ?? "";
  zoomToTypicalAction();
  draw();

  connectVideo();
  connectButtons();
  connectFields();
  connectList();
  connectFilter();
  connectStrip();
  connectHandles();
  connectWatched();
  addEventListener("keydown", onKey);
  addEventListener("storage", catchUp);
  addEventListener("focus", catchUp);
  addEventListener("beforeunload", (event) => {
    if (state.isAtRisk) event.preventDefault();
  });
}

startPage();
