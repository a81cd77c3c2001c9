// Every edit that can be made to a timeline. Each returns the strokes to paint over it, or throws
// a `Refusal` that says why it cannot be done. No stroke touches an action that the edit does not name.
const IDLE_LABEL = "idle";
const ADDED_SECONDS = 1;
const MOST_MERGED_GAP_SECONDS = 1;
const TRAINED_PAIRS = new Set(data.seen.map((pair) => JSON.stringify(pair)));

class Refusal extends Error {}

function checked(action, changes = {}) {
  return { ...action, ...changes, kind: "checked" };
}

// The model's probability does not hold for a label that the person gave.
function labelled({ start, end }, { verb, object }) {
  const seen = TRAINED_PAIRS.has(JSON.stringify([verb, object]));
  return { kind: "checked", start, end, verb, object, probability: null, seen };
}

function check(action) {
  return [checked(action)];
}

function remove(action) {
  return [idleOver(action)];
}

// `part` is "verb" or "object". A name that is in use keeps its letter case.
function relabel(spans, action, part, typed) {
  const name = typed.normalize().trim().replace(/\s+/g, " ");
  if (!name) throw new Refusal("A label cannot be empty. Delete the action instead.");
  if (part === "verb" && name.toLowerCase() === IDLE_LABEL) return remove(action);
  const others = spans.filter((span) => isAction(span) && span !== action);
  const inUse = [...data.names[part], ...others.map((other) => other[part])];
  const spelling = inUse.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name;
  return [labelled(action, { ...action, [part]: spelling })];
}

function split(action, moment) {
  const edge = frameAt(moment);
  const shorter = Math.min(edge - action.start, action.end - edge);
  if (shorter < frameSeconds / 2) {
    throw new Refusal("Go to the frame of this action at which its second part begins.");
  }
  return [checked(action, { end: edge }), checked(action, { start: edge })];
}

// Joins an action and the next, which must be two pieces of the same thing.
function merge(spans, action) {
  const next = actionAfter(spans, action.end);
  if (!next) throw new Refusal("There is no later action to merge with.");
  if (nameOf(next) !== nameOf(action)) {
    throw new Refusal(`Not merged: the next action is “${nameOf(next)}”. Give both one label first.`);
  }
  const gap = inMilliseconds(next.start - action.end);
  if (gap > MOST_MERGED_GAP_SECONDS) {
    throw new Refusal(`Not merged: the next action is ${gap} s away. Move this one’s end there first.`);
  }
  return [checked(action, { end: next.end, probability: null })];
}

// Adds a short action that begins at this frame. It starts out with a neighbour's label.
function add(spans, moment) {
  if (actionAt(spans, moment)) {
    throw new Refusal("There is an action here already. Split it, or move its edge first.");
  }
  const gap = gapAt(spans, moment);
  const start = Math.max(frameAt(moment), gap.start);
  const end = Math.min(nearestFrame(start + Math.max(ADDED_SECONDS, frameSeconds)), gap.end);
  if (end - start < frameSeconds / 2) throw new Refusal("There is no room for an action here.");
  const [verb, object] = data.seen[0];
  const label = actionBefore(spans, moment) ?? actionAfter(spans, moment) ?? { verb, object };
  return [labelled({ start, end }, label)];
}

// `edge` is "start" or "end".
function neighbourAt(spans, action, edge) {
  return edge === "start" ? actionBefore(spans, action.start) : actionAfter(spans, action.end);
}

// An action's edge may come this close to its other edge, which leaves it one frame.
function innermost(action, edge) {
  if (edge === "start") return Math.max(inMilliseconds(action.end - frameSeconds), action.start);
  return Math.min(inMilliseconds(action.start + frameSeconds), action.end);
}

const otherEdge = (edge) => (edge === "start" ? "end" : "start");

// Returns the `earliest` and `latest` place for an edge, each a `moment` with the `reason` for it.
function edgeLimits(spans, action, edge, movesBoth) {
  const facing = otherEdge(edge);
  const inner = {
    moment: innermost(action, edge),
    reason: `this action ${facing}s at ${clock(action[facing])}. Move its ${facing} first.`,
  };
  const neighbour = neighbourAt(spans, action, edge);
  let outer;
  if (!neighbour) {
    outer = { moment: WHOLE_VIDEO[edge], reason: `the video ${edge}s at ${clock(WHOLE_VIDEO[edge])}.` };
  } else if (movesBoth) {
    outer = { moment: innermost(neighbour, facing), reason: `nothing would be left of “${nameOf(neighbour)}”.` };
  } else {
    const obstacle = `“${nameOf(neighbour)}” ${facing}s at ${clock(neighbour[facing])}`;
    outer = { moment: neighbour[facing], reason: `${obstacle}. To move it too, turn on Move both.` };
  }
  if (edge === "start") return { earliest: outer, latest: inner };
  return { earliest: inner, latest: outer };
}

// Returns the frame at which an edge lands. The model's edges may lie between two frames, so
// within a frame of a limit it lands on the limit, and leaves no sliver.
function landing(edge, moment, { earliest, latest }) {
  const reach = 0.9 * frameSeconds;
  const refusal = (limit) => new Refusal(`It cannot ${edge} at ${clock(Math.max(moment, 0))}: ${limit.reason}`);
  if (moment < earliest.moment - reach) throw refusal(earliest);
  if (moment > latest.moment + reach) throw refusal(latest);
  if (moment > latest.moment - frameSeconds / 2) return latest.moment;
  if (moment < earliest.moment + frameSeconds / 2) return earliest.moment;
  return clamp(nearestFrame(moment), earliest.moment, latest.moment);
}

// What is cut off the action becomes idle. With `movesBoth`, a neighbour that touches the edge, or
// is in its way, moves with it. The last stroke is the action itself.
function moveEdge(spans, action, edge, moment, movesBoth) {
  const place = landing(edge, moment, edgeLimits(spans, action, edge, movesBoth));
  const moved = checked(action, { [edge]: place });
  const pulled = [];
  const neighbour = neighbourAt(spans, action, edge);
  if (movesBoth && neighbour && place !== action[edge]) {
    const facing = otherEdge(edge);
    const touches = neighbour[facing] === action[edge];
    if (touches || overlap(moved, neighbour)) pulled.push(checked(neighbour, { [facing]: place }));
  }
  const cutOff = uncovered(idleOver(action), [...pulled, moved].sort(byStart));
  return [...cutOff, ...pulled, moved];
}

// Returns the part of the video between two times.
function stretchBetween(start, end) {
  if (end > WHOLE_VIDEO.end + frameSeconds) throw new Refusal(`The video ends at ${clock(WHOLE_VIDEO.end)}.`);
  const stretch = { start: Math.max(start, WHOLE_VIDEO.start), end: Math.min(end, WHOLE_VIDEO.end) };
  if (lengthOf(stretch) <= 0) throw new Refusal("The part must end after it starts.");
  return stretch;
}

// There is nothing more in this stretch than its actions, so the rest of it is idle.
function markWatched(spans, stretch) {
  return uncovered(idleOver(stretch), spans.filter(isAction));
}

// Takes back what was said to be idle, which also brings back the guesses that were deleted there.
function markUnknown(spans, stretch) {
  return uncovered(unknownOver(stretch), spans.filter(isAction));
}
