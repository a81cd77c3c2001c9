// A person's work on a video: the `corrections`, which are spans, and the changes that can be
// undone (`past`) and redone (`future`). A change holds only the spans that it `removed` and
// `added`, so that the browser has room to keep the history of a long video.
const MOST_CHANGES = 500;

const newWorkId = () => Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);

// The `id` goes into saved tables, where a later one of the same work replaces the earlier.
function newWork(corrections = []) {
  return { id: newWorkId(), corrections, past: [], future: [] };
}

function without(spans, others) {
  const keys = new Set(others.map(keyOf));
  return spans.filter((span) => !keys.has(keyOf(span)));
}

function exchanged(spans, removed, added) {
  return [...without(spans, removed), ...added].sort(byStart);
}

// Returns the work with these corrections, or the same work if they are no different. `summary`
// says what was done, and `moment` where, if it was in one place.
function withCorrections(work, corrections, summary, moment) {
  const removed = without(work.corrections, corrections);
  const added = without(corrections, work.corrections);
  if (removed.length === 0 && added.length === 0) return work;
  const past = [...work.past, { removed, added, summary, moment }];
  return { id: work.id, corrections, past: past.slice(-MOST_CHANGES), future: [] };
}

function undone(work) {
  const change = work.past.at(-1);
  return {
    id: work.id,
    corrections: exchanged(work.corrections, change.added, change.removed),
    past: work.past.slice(0, -1),
    future: [...work.future, change],
  };
}

function redone(work) {
  const change = work.future.at(-1);
  return {
    id: work.id,
    corrections: exchanged(work.corrections, change.removed, change.added),
    past: [...work.past, change],
    future: work.future.slice(0, -1),
  };
}
