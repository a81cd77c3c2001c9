// Reads the edits that a page of the first format kept: the model's answer as `found`, which is
// JSON, and all of the `segments` as the person left them.
const FIRST_FORMAT_KEY = `rcore-timeline ${data.path}`;

function correctionsOfFirstFormat(text) {
  const { found, segments } = JSON.parse(text);
  const guesses = JSON.parse(found);
  const untouched = new Set(guesses.map(keyOf));
  const strokes = guesses.flatMap((guess) => uncovered(idleOver(guess), segments));
  for (const segment of segments) {
    if (untouched.has(keyOf(segment))) continue;
    const { checked: wasChecked, ...action } = segment;
    // A label without a probability is the person's. An action that only moved with its
    // neighbour's edge is still a guess.
    const isOwn = wasChecked || action.probability === null;
    if (action.verb.toLowerCase() === IDLE_LABEL) strokes.push(idleOver(action));
    else strokes.push({ kind: isOwn ? "checked" : "guess", ...action });
  }
  return painted([], strokes);
}
