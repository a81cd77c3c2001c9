// What the page shows: the timeline, the playhead and the selection.
const GUESSES = data.found.map((segment) => ({ kind: "guess", ...segment }));

const state = {
  work: newWork(),
  // The corrections among the guesses.
  spans: GUESSES,
  time: 0,
  // The start of the action that the person chose, or null.
  chosenStart: null,
  // The name of the only action that is listed and stepped through, or "" for all.
  filter: "",
  // Whether a neighbour moves with an edge.
  movesBoth: false,
  // Whether there are edits that neither the browser nor a saved table holds.
  isAtRisk: false,
};

function showCorrections(corrections) {
  state.spans = withGuessesToShow(corrections, GUESSES);
}

function setWork(work) {
  state.work = work;
  showCorrections(work.corrections);
}

const passesFilter = (action) => !state.filter || nameOf(action) === state.filter;

function listedActions() {
  return state.spans.filter((span) => isAction(span) && passesFilter(span));
}

function choose(action) {
  state.chosenStart = action?.start ?? null;
}

function chosenAction() {
  return state.spans.find((span) => isAction(span) && span.start === state.chosenStart);
}

// The action that an edit applies to. A chosen one stays selected while the video plays on into
// its neighbour, where its true edge may lie. Otherwise the selection follows the playhead.
function selectedAction() {
  return chosenAction() ?? actionAt(state.spans, state.time);
}

// Beyond its neighbours, the person is no longer looking at the action that they chose.
function releaseDistantChoice() {
  const action = chosenAction();
  if (!action) return;
  const from = actionBefore(state.spans, action.start)?.start ?? -Infinity;
  const to = actionAfter(state.spans, action.end)?.end ?? Infinity;
  if (state.time < from - SLACK || state.time > to + SLACK) choose(null);
}

function previousAction() {
  return actionBefore(listedActions(), chosenAction()?.start ?? state.time);
}

function nextAction() {
  return actionAfter(listedActions(), chosenAction()?.end ?? state.time);
}
