// The dialog in which a person says that they have watched a part, and there is nothing more in it.
const dialog = byId("watched-dialog");

function offerStretch({ start, end }) {
  byId("watched-start").value = clock(start);
  byId("watched-end").value = clock(end);
  byId("watched-problem").textContent = "";
}

function upToHere() {
  const frameEnd = nearestFrame(frameAt(state.time) + frameSeconds);
  return { start: WHOLE_VIDEO.start, end: clamp(frameEnd, WHOLE_VIDEO.start, WHOLE_VIDEO.end) };
}

function openWatched() {
  video.pause();
  const gap = gapAt(state.spans, state.time);
  const isInGap = !actionAt(state.spans, state.time) && lengthOf(gap) > 0;
  byId("this-gap").disabled = !isInGap;
  offerStretch(isInGap ? gap : upToHere());
  dialog.showModal();
}

const mentionStretch = ({ start, end }) => `${clock(start, 2)} to ${clock(end, 2)}`;

function commitWatched(stretch) {
  const summary = `Marked ${mentionStretch(stretch)} as watched.`;
  commit(markWatched(state.spans, stretch), summary, stretch.start);
  const guesses = state.spans.filter((span) => span.kind === "guess" && overlap(span, stretch));
  if (guesses.length > 0) say(`${summary} Guesses in it that are left to check or delete: ${guesses.length}.`);
}

function commitUnknown(stretch) {
  const summary = `Marked ${mentionStretch(stretch)} as not watched.`;
  commit(markUnknown(state.spans, stretch), summary, stretch.start);
}

// Hands the typed stretch to `commitStretch`. The dialog stays open if it is impossible.
function submitStretch(commitStretch) {
  catchUp();
  const hasRun = attempt(() => {
    const start = requireTime(byId("watched-start").value);
    const end = requireTime(byId("watched-end").value);
    commitStretch(stretchBetween(start, end));
  });
  if (hasRun) dialog.close();
  else byId("watched-problem").textContent = byId("message").textContent;
}

function connectWatched() {
  byId("this-gap").onclick = () => offerStretch(gapAt(state.spans, state.time));
  byId("up-to-here").onclick = () => offerStretch(upToHere());
  byId("whole-video").onclick = () => offerStretch(WHOLE_VIDEO);
  byId("not-watched").onclick = () => submitStretch(commitUnknown);
  byId("cancel").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    submitStretch(commitWatched);
  };
}
