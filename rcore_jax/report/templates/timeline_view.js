// Draws the state: the count, the filter, the list, the editor's fields and the line under the video.
const list = byId("list");
const FIELDS = [...PARTS, "start", "end"];
const NEED_A_SELECTION = ["check", "split", "merge", "delete", "start-here", "end-here"];
// The action that is drawn as selected.
let drawnAction;

function say(text, { isRefusal = false } = {}) {
  byId("message").textContent = text;
  byId("message").classList.toggle("refusal", isRefusal);
}

function sureness(action) {
  return action.kind === "checked" ? "✓" : `${Math.round(100 * action.probability)}%`;
}

function tagsOf(action) {
  return action.seen ? [] : [" ", element("span", { className: "tag" }, "unseen")];
}

function listRow(action) {
  const name = element("button", { type: "button" }, nameOf(action));
  const heading = element("th", { scope: "row" }, name, ...tagsOf(action));
  const texts = [clock(action.start, 2), clock(action.end, 2), duration(lengthOf(action)), sureness(action)];
  return element("tr", {}, heading, ...texts.map((text) => element("td", {}, text)));
}

function drawProgress(actions) {
  const checkedCount = actions.filter((action) => action.kind === "checked").length;
  byId("progress").textContent = `${checkedCount} of ${actions.length} checked`;
  let knownSeconds = 0;
  for (const span of state.spans) {
    if (span.kind !== "guess") knownSeconds += lengthOf(span);
  }
  // Rounded down, so that 100% means all of it.
  const percent = Math.floor((100 * (knownSeconds + SLACK)) / lengthOf(WHOLE_VIDEO));
  byId("known").textContent = `${percent}% of the time known`;
}

function filterOption(text, value, actions) {
  const seconds = actions.reduce((sum, action) => sum + lengthOf(action), 0);
  return new Option(`${text} (${actions.length}, ${duration(seconds)})`, value);
}

// Offers each name with its count and its time in all. The chosen one stays, even with none left.
function drawFilter(actions) {
  const names = new Set(actions.map(nameOf));
  if (state.filter) names.add(state.filter);
  const options = [...names].sort().map((name) => {
    return filterOption(name, name, actions.filter((action) => nameOf(action) === name));
  });
  byId("filter").replaceChildren(filterOption("All actions", "", actions), ...options);
  byId("filter").value = state.filter;
  for (const node of document.querySelectorAll("#strip .bar[title]")) {
    node.classList.toggle("left-out", Boolean(state.filter) && node.title !== state.filter);
  }
}

// Only the list scrolls, so that the page stays where it is.
function scrollListTo(row) {
  const headingHeight = list.querySelector("thead").offsetHeight;
  const top = row.offsetTop - list.scrollTop;
  if (top >= headingHeight && top + row.offsetHeight <= list.clientHeight) return;
  const room = list.clientHeight - headingHeight - row.offsetHeight;
  list.scrollTop = row.offsetTop - headingHeight - room / 3;
}

function drawFields(action) {
  for (const name of FIELDS) {
    const field = byId(`edit-${name}`);
    field.disabled = !action;
    if (!action) field.value = "";
    else if (PARTS.includes(name)) field.value = action[name];
    else field.value = clock(action[name]);
  }
}

function drawSelection(action) {
  drawnAction = action;
  drawFields(action);
  drawHandles(action);
  for (const id of NEED_A_SELECTION) byId(id).disabled = !action;
  for (const node of document.querySelectorAll(".current")) node.classList.remove("current");
  if (!action) return;
  for (const node of document.querySelectorAll(`[data-start="${action.start}"]`)) node.classList.add("current");
  if (passesFilter(action)) scrollListTo(list.querySelector(".current"));
}

function wordsFor(span) {
  if (!span) return ["Unknown"];
  if (span.kind === "idle") return ["Idle"];
  return [element("b", {}, nameOf(span)), ` ${sureness(span)}`, ...tagsOf(span)];
}

// Draws what changes as the video plays.
function drawPlayhead() {
  const time = element("span", { className: "quiet" }, `${clock(Math.max(frameAt(state.time), 0), 2)} · `);
  // At the very end, the last frame is still on the screen.
  const shown = Math.min(state.time, WHOLE_VIDEO.end - 2 * SLACK);
  byId("now").replaceChildren(time, ...wordsFor(spanAt(state.spans, shown)));
  byId("playhead").style.left = shareOf(state.time);
  byId("previous").disabled = !previousAction();
  byId("next").disabled = !nextAction();
  const selected = selectedAction();
  if (selected !== drawnAction) drawSelection(selected);
}

function draw() {
  const actions = state.spans.filter(isAction);
  drawStrip(state.spans);
  drawEach(byId("rows"), listedActions(), listRow);
  drawFilter(actions);
  drawProgress(actions);
  byId("doubt").disabled = listedActions().every((action) => action.kind === "checked");
  byId("nothing").hidden = GUESSES.length + actions.length > 0;
  byId("undo").disabled = state.work.past.length === 0;
  byId("redo").disabled = state.work.future.length === 0;
  byId("both").ariaPressed = state.movesBoth;
  byId("at-risk").hidden = !state.isAtRisk;
  drawSelection(selectedAction());
  drawPlayhead();
}
