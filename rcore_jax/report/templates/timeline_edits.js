// The segments, every change that can be made to them, and where they are kept.
const data = JSON.parse(byId("data").textContent);
const { seconds, firstFrame, frameSeconds } = data;
// A player may land just short of the time that it was asked for.
const SLACK = 0.002;
const [STORAGE_KEY, FOUND] = [`rcore-timeline ${data.path}`, JSON.stringify(data.found)];
const trained = new Set(data.seen.map((pair) => JSON.stringify(pair)));
const undone = [];
let segments = JSON.parse(FOUND);

const say = (text) => (byId("message").textContent = text);
const inMilliseconds = (moment) => Math.round(1000 * moment) / 1000;
const onFrame = (moment, round = Math.round) =>
  inMilliseconds(firstFrame + frameSeconds * round((moment - firstFrame) / frameSeconds));
const frameAt = (moment) => onFrame(moment + SLACK, Math.floor);
const indexAt = (moment) => segments.findIndex(({ start, end }) => start <= moment + SLACK && moment + SLACK < end);

// A browser may refuse storage to a local file.
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    say("This browser cannot keep edits. Save the table before you leave.");
  }
}

function restore() {
  withStorage((storage) => {
    const kept = JSON.parse(storage.getItem(STORAGE_KEY));
    if (!kept) return;
    segments = kept.segments;
    say(kept.found === FOUND ? "Your edits are back." : "These are your edits of an earlier timeline of this video.");
  });
}

function keep() {
  withStorage((storage) => {
    if (JSON.stringify(segments) === FOUND) storage.removeItem(STORAGE_KEY);
    else storage.setItem(STORAGE_KEY, JSON.stringify({ found: FOUND, segments }));
  });
}

function relabel(index, part, typed) {
  const known = [...data.names[part], ...segments.filter((_, i) => i !== index).map((each) => each[part])];
  const [name, segment] = [typed.trim().replace(/\s+/g, " "), segments[index]];
  if (!name) return say("A label cannot be empty. Delete the action instead.");
  segment[part] = known.find((each) => each.toLowerCase() === name.toLowerCase()) ?? name;
  Object.assign(segment, { checked: true, probability: null, seen: trained.has(JSON.stringify([segment.verb, segment.object])) });
}

// A neighbour that touches the edge, or is in its way, moves with it. Each keeps at least a frame.
function moveEdge(index, edge, moment) {
  const [segment, sign, far] = edge === "start" ? [segments[index], -1, "end"] : [segments[index], 1, "start"];
  const neighbour = segments[index + sign];
  const outer = neighbour ? neighbour[edge] - sign * frameSeconds : { start: firstFrame, end: seconds }[edge];
  const [low, high] = [segment[far] + sign * frameSeconds, outer].sort((a, b) => a - b);
  const [before, after] = [segment[edge], Math.min(onFrame(Math.min(Math.max(moment, low), high)), seconds)];
  if (neighbour && (neighbour[far] === before || sign * (after - neighbour[far]) > 0)) neighbour[far] = after;
  Object.assign(segment, { [edge]: after, checked: true });
}

function split(index, moment) {
  const [segment, edge] = [segments[index], frameAt(moment)];
  if (edge <= segment.start || edge >= segment.end) return say("Go to the frame at which the second part begins.");
  segments.splice(index, 1, { ...segment, end: edge, checked: true }, { ...segment, start: edge, checked: true });
}

function merge(index) {
  segments.splice(index, 2, { ...segments[index], end: segments[index + 1].end, checked: true });
}

// It fills the gap, and has a neighbour's label until it gets its own.
function add(moment) {
  const index = segments.findLastIndex(({ start }) => start <= moment + SLACK) + 1;
  const [before, after] = [segments[index - 1], segments[index]];
  const like = before ?? after ?? { verb: data.seen[0][0], object: data.seen[0][1], seen: true };
  segments.splice(index, 0, { ...like, start: before?.end ?? firstFrame, end: after?.start ?? seconds, probability: null, checked: false });
}

// The table is saved wherever the browser likes, so it names the video by its whole path.
function videoPath() {
  const address = new URL(byId("video").src);
  if (address.protocol !== "file:" || byId("video").networkState === HTMLMediaElement.NETWORK_NO_SOURCE) return data.path;
  return (address.host && `//${address.host}`) + decodeURIComponent(address.pathname).replace(/^\/([A-Za-z]:)/, "$1");
}

function table() {
  // An apostrophe keeps a spreadsheet from running a formula, and the label reader drops it.
  const cell = (value) => `"${String(value ?? "").replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const common = { path: videoPath(), time_zero: "player" };
  const rows = segments.map((each) => ({ ...each, ...common, class: each.verb, seen: +each.seen, checked: +each.checked }));
  const lines = [data.columns, ...rows.map((row) => data.columns.map((name) => cell(row[name])))];
  return `\ufeff${lines.join("\r\n")}\r\n`;
}
