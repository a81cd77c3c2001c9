// What a person can ask for. A command applies an edit to the state, stores it and says what it did.

// Takes over what another tab has stored, so that the next edit adds to it. Returns whether the
// selected action is still as it was.
function catchUp() {
  const work = newlyStoredWork();
  if (!work) return true;
  const selected = selectedAction();
  setWork(work);
  draw();
  say("The edits from another tab are here too.");
  return keyOf(selectedAction()) === keyOf(selected);
}

// Runs a command on the latest work, and shows the reason if it is refused. Returns whether it ran.
function attempt(command) {
  try {
    if (!catchUp()) throw new Refusal("Another tab has changed this action. Look at it, and try again.");
    command();
    return true;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    draw();
    say(error.message, { isRefusal: true });
    return false;
  }
}

function keep(work) {
  if (work !== state.work) state.isAtRisk = !storeWork(work);
  setWork(work);
  draw();
}

// `summary` is a sentence for the person, and `moment` is where Undo will take them.
function commit(strokes, summary, moment) {
  const corrections = painted(state.work.corrections, strokes);
  keep(withCorrections(state.work, corrections, summary, moment));
  say(summary);
}

function requireSelected() {
  const action = selectedAction();
  if (!action) throw new Refusal("Select an action first.");
  return action;
}

const mention = (action) => `“${nameOf(action)}” at ${clock(action.start, 2)}`;

function goTo(moment) {
  choose(actionAt(state.spans, moment));
  seek(moment);
}

function checkSelected() {
  const action = requireSelected();
  commit(check(action), `Checked ${mention(action)}.`, action.start);
}

// The playhead goes to where the action was, so that a second press finds nothing to delete.
function deleteSelected() {
  const action = requireSelected();
  const summary = `Deleted ${mention(action)}.`;
  video.pause();
  commit(remove(action), summary, action.start);
  say(`${summary} Its time is now idle.`);
  goTo(action.start);
}

function relabelSelected(part, typed) {
  const action = requireSelected();
  const [renamed] = relabel(state.spans, action, part, typed);
  if (isAction(renamed)) commit([renamed], `Labelled ${mention(renamed)}.`, action.start);
  else deleteSelected();
}

function splitSelected() {
  const action = requireSelected();
  const [first, second] = split(action, state.time);
  choose(second);
  commit([first, second], `Split “${nameOf(action)}” at ${clock(second.start, 2)}.`, action.start);
}

function mergeSelected() {
  const action = requireSelected();
  commit(merge(state.spans, action), `Merged ${mention(action)} with the next.`, action.start);
}

function addHere() {
  const [added] = add(state.spans, state.time);
  video.pause();
  choose(added);
  commit([added], `Added ${mention(added)}.`, added.start);
  seek(added.start);
  say("Added an action. Give it its label, and then its end.");
  byId("edit-verb").select();
}

// The video then shows the action's first or last frame.
function moveSelectedEdge(edge, moment) {
  const action = requireSelected();
  const strokes = moveEdge(state.spans, action, edge, moment, state.movesBoth);
  const moved = strokes.at(-1);
  const whose = strokes.filter(isAction).length > 1 ? ", with its neighbour," : "";
  const summary = `Moved the ${edge} of “${nameOf(action)}”${whose} to ${clock(moved[edge])}.`;
  video.pause();
  choose(moved);
  commit(strokes, summary, Math.max(action.start, moved.start));
  seek(edge === "start" ? moved.start : lastFrameOf(moved));
}

function requireTime(text) {
  const moment = parseTime(text);
  if (moment === null) throw new Refusal(`“${text}” is not a time. Type one as 62.5 or 1:02.5.`);
  return moment;
}

// The frame on the screen becomes the action's first or last.
function moveEdgeHere(edge) {
  const action = requireSelected();
  // An action that the video has merely played into may not be the one that the person means.
  if (!chosenAction()) {
    video.pause();
    choose(action);
    throw new Refusal(`This would cut ${mention(action)}. Press again to do so, or select another action.`);
  }
  const frame = frameAt(state.time);
  moveSelectedEdge(edge, edge === "start" ? frame : frame + frameSeconds);
}

function toggleMovesBoth() {
  state.movesBoth = !state.movesBoth;
  draw();
  say(state.movesBoth ? "An edge now takes its neighbour’s edge along." : "An edge now moves one action.");
}

function showChange(change, word) {
  video.pause();
  if (change.moment === null) choose(null);
  else goTo(change.moment);
  drawPlayhead();
  say(`${word}: ${change.summary}`);
}

function undo() {
  const change = state.work.past.at(-1);
  if (!change) throw new Refusal("There is nothing to undo.");
  keep(undone(state.work));
  showChange(change, "Undone");
}

function redo() {
  const change = state.work.future.at(-1);
  if (!change) throw new Refusal("There is nothing to redo.");
  keep(redone(state.work));
  showChange(change, "Redone");
}

function reset() {
  const summary = "Went back to the model’s answer.";
  choose(null);
  keep(withCorrections(state.work, [], summary, null));
  say(`${summary} Undo brings your edits back, even after a reload.`);
  byId("message").scrollIntoView({ block: "nearest" });
}

function save() {
  // Slivers are saved too, since the label reader takes a guess that is missing as deleted.
  const spans = withGuesses(state.work.corrections, GUESSES);
  const text = labelTable(spans, videoPath(video), idToSave(state.work));
  const table = new Blob([text], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: data.saveAs }).click();
  state.isAtRisk = false;
  draw();
  if (spans.every((span) => span.kind === "guess")) {
    say(`Saved ${data.saveAs}. Nothing in it is checked yet, so it holds nothing to train on.`);
  } else {
    say(`Saved ${data.saveAs}. Train on it together with your first labels.`);
  }
}
