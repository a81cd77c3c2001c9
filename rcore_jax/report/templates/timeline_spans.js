// A timeline is a list of spans, in order and without overlap. Each has a `start`, an `end` and a
// `kind`:
//   "guess"    an action that the model found, and nobody has checked;
//   "checked"  an action that the person checked or changed;
//   "idle"     footage in which the person says that nothing happens.
// An action also has a `verb`, an `object`, a `probability` and `seen`. Footage in no span is
// unknown. Spans and lists are never changed in place.
const PARTS = data.columns.includes("object") ? ["verb", "object"] : ["verb"];
const MOST_SLIVER_SECONDS = 1;

const idleOver = ({ start, end }) => ({ kind: "idle", start, end });
const unknownOver = ({ start, end }) => ({ kind: "unknown", start, end });
const isAction = (span) => span.kind === "guess" || span.kind === "checked";
const lengthOf = (span) => span.end - span.start;
const overlap = (one, other) => one.start < other.end && other.start < one.end;
const byStart = (one, other) => one.start - other.start;
const keyOf = (span) => JSON.stringify(span);
const nameOf = (action) => PARTS.map((part) => action[part]).join(" · ");

function spanAt(spans, moment) {
  return spans.find(({ start, end }) => start <= moment + SLACK && moment + SLACK < end);
}

function actionAt(spans, moment) {
  return spanAt(spans.filter(isAction), moment);
}

function actionBefore(spans, moment) {
  return spans.findLast((span) => isAction(span) && span.end <= moment + SLACK);
}

function actionAfter(spans, moment) {
  return spans.find((span) => isAction(span) && span.start >= moment - SLACK);
}

// Returns the stretch between the two actions around a moment that is in neither.
function gapAt(spans, moment) {
  return {
    start: actionBefore(spans, moment)?.end ?? WHOLE_VIDEO.start,
    end: actionAfter(spans, moment)?.start ?? WHOLE_VIDEO.end,
  };
}

// Returns how many of the spans are over by this moment. It bisects, as a long video has thousands.
function countEndedBy(spans, moment) {
  let low = 0;
  let high = spans.length;
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (spans[middle].end <= moment) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Returns the pieces of `span` that lie outside all of `covers`, which are in order.
function uncovered(span, covers) {
  const pieces = [];
  let start = span.start;
  for (let index = countEndedBy(covers, start); index < covers.length; index++) {
    const cover = covers[index];
    if (cover.start >= span.end) break;
    if (cover.start > start) pieces.push({ ...span, start, end: cover.start });
    start = cover.end;
  }
  if (start < span.end) pieces.push({ ...span, start });
  return pieces;
}

// Lays the strokes over the spans, exactly where they lie. They must not overlap one another, and
// one of the kind "unknown" erases.
function painted(spans, strokes) {
  const covers = strokes.toSorted(byStart);
  const left = spans.flatMap((span) => uncovered(span, covers));
  const laid = covers.filter((stroke) => stroke.kind !== "unknown");
  return withIdleJoined([...left, ...laid].sort(byStart));
}

function withIdleJoined(spans) {
  const joined = [];
  for (const span of spans) {
    const last = joined.at(-1);
    if (span.kind === "idle" && last?.kind === "idle" && last.end === span.start) {
      joined[joined.length - 1] = { ...last, end: span.end };
    } else {
      joined.push(span);
    }
  }
  return joined;
}

// Returns the person's corrections, and all that they leave of the model's guesses.
function withGuesses(corrections, guesses) {
  const pieces = guesses.flatMap((guess) => uncovered(guess, corrections));
  return [...corrections, ...pieces].sort(byStart);
}

// The same without slivers. A guess may stick out a little from an action that was checked on an
// earlier model's page, and that is no new action to look at.
function withGuessesToShow(corrections, guesses) {
  const spans = [...corrections];
  for (const guess of guesses) {
    const sliverSeconds = Math.min(MOST_SLIVER_SECONDS, lengthOf(guess) / 2);
    spans.push(...uncovered(guess, corrections).filter((piece) => lengthOf(piece) > sliverSeconds));
  }
  return spans.sort(byStart);
}
