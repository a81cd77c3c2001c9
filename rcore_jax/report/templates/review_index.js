// Counts the actions of a review folder's videos, with any edits that this browser keeps of them.
const filter = byId("filter");

const spansOf = (lists) => lists.map(([start, end, kind, verb, object]) => ({ start, end, kind, verb, object }));
const secondsOf = (spans) => spans.reduce((sum, span) => sum + lengthOf(span), 0);
const ofKind = (spans, kind) => spans.filter((span) => span.kind === kind);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
// Names that differ only in letter case are one action.
const nameKey = (action) => nameOf(action).toLowerCase();

// A browser may refuse storage to a local file.
function storedWork(video) {
  try {
    return JSON.parse(localStorage.getItem(storageKeyOf(video.firstPath)));
  } catch {
    return null;
  }
}

// Text that is the same for two lists of spans if a person has said the same in both.
function statementOf(spans) {
  const stated = spans.filter((span) => span.kind !== "guess");
  return JSON.stringify(stated.map((span) => [span.start, span.end, isAction(span) && nameKey(span)]));
}

// Returns the video with the `actions` that it would have if this browser's work were saved now.
function withEdits(video) {
  const work = storedWork(video);
  const saved = video.savedWorks.find((each) => each.work_id === work?.id);
  const isUnsaved = statementOf(work?.corrections ?? []) !== statementOf(spansOf(saved?.corrections ?? []));
  if (!isUnsaved) return { ...video, isUnsaved, actions: spansOf(video.spans).filter(isAction) };
  const inFolder = spansOf(saved?.without ?? video.spans).filter(isAction);
  const spans = withGuessesToShow(work.corrections, inFolder);
  return { ...video, isUnsaved, actions: spans.filter(isAction) };
}

// Returns a map from each name's key to its actions, in the order of the names.
function byName(actions) {
  const groups = new Map();
  for (const action of actions) {
    if (!groups.has(nameKey(action))) groups.set(nameKey(action), []);
    groups.get(nameKey(action)).push(action);
  }
  const keys = [...groups.keys()].sort();
  return new Map(keys.map((key) => [key, groups.get(key)]));
}

function tableRow(heading, actions) {
  const seconds = secondsOf(actions);
  const texts = [actions.length.toLocaleString("en"), ofKind(actions, "checked").length.toLocaleString("en")];
  if (actions.length > 0) texts.push(duration(seconds), duration(seconds / actions.length));
  else texts.push("–", "–");
  const cells = texts.map((text) => element("td", {}, text));
  return element("tr", {}, element("th", { scope: "row" }, ...heading), ...cells);
}

// With an action, the video's page opens with its filter set to that one.
function linkTo(video, text, action) {
  const fragment = action ? `#${new URLSearchParams({ action: nameOf(action) })}` : "";
  return element("a", { href: video.address + fragment }, text);
}

// A video goes by its file's name, unless another has that too.
function titlesOf(videos) {
  const names = videos.map((video) => video.path.split("/").at(-1));
  const isShared = (name) => names.indexOf(name) !== names.lastIndexOf(name);
  return names.map((name, index) => (isShared(name) ? videos[index].path : name));
}

function recordingRows(video, title) {
  const actions = video.actions.filter((action) => !filter.value || nameKey(action) === filter.value);
  const link = linkTo(video, title, filter.value ? actions[0] : null);
  const heading = [link, " ", element("small", {}, duration(video.seconds))];
  if (video.isUnsaved) heading.push(" ", element("span", { className: "tag" }, "unsaved"));
  const total = tableRow(heading, actions);
  total.className = "recording";
  const rows = element("tbody", {}, total);
  if (filter.value) return rows;
  for (const group of byName(actions).values()) {
    rows.append(tableRow([linkTo(video, nameOf(group[0]), group[0])], group));
  }
  return rows;
}

function drawHeadline(videos, actions) {
  const footage = duration(videos.reduce((sum, video) => sum + video.seconds, 0));
  byId("headline").textContent = `${counted(actions.length, "action")} in ${counted(videos.length, "recording")}`;
  const checked = ofKind(actions, "checked").length.toLocaleString("en");
  const guessed = ofKind(actions, "guess").length.toLocaleString("en");
  byId("standing").textContent = `${footage} of footage. Checked by a person: ${checked}. Still the model’s guesses: ${guessed}.`;
  byId("unsaved").hidden = !videos.some((video) => video.isUnsaved);
}

function drawFilter(groups) {
  const chosen = groups.has(filter.value) ? filter.value : "";
  filter.replaceChildren(new Option("All actions", ""));
  for (const [key, group] of groups) filter.append(new Option(nameOf(group[0]), key));
  filter.value = chosen;
}

function draw() {
  const videos = data.videos.map(withEdits);
  const actions = videos.flatMap((video) => video.actions);
  const groups = byName(actions);
  drawHeadline(videos, actions);
  drawFilter(groups);

  const shown = filter.value ? [groups.get(filter.value)] : [...groups.values()];
  byId("actions").replaceChildren(...shown.map((group) => tableRow([nameOf(group[0])], group)));
  byId("by-action").hidden = actions.length === 0;
  const table = byId("recordings");
  const titles = titlesOf(videos);
  table.replaceChildren(table.tHead, ...videos.map((video, index) => recordingRows(video, titles[index])));
}

// The cells that `review_summary.py` writes for one recording's actions of one name.
function figuresOf(actions, video) {
  const rounded = (seconds) => Math.round(1000 * seconds) / 1000;
  const figures = [actions.length, rounded(secondsOf(actions))];
  figures.push(actions.length > 0 ? rounded(secondsOf(actions) / actions.length) : "");
  for (const kind of ["checked", "guess"]) {
    const own = ofKind(actions, kind);
    figures.push(own.length, rounded(secondsOf(own)));
  }
  return [...figures, video.seconds];
}

function saveCounts() {
  const videos = data.videos.map(withEdits);
  const everywhere = byName(videos.flatMap((video) => video.actions));
  const rows = [data.columns];
  for (const video of videos) {
    const own = byName(video.actions);
    for (const [key, [example]] of everywhere) {
      const label = PARTS.map((part) => example[part]);
      rows.push([video.path, ...label, ...figuresOf(own.get(key) ?? [], video)]);
    }
  }
  const lines = rows.map((row) => `${row.map(csvCell).join(",")}\r\n`);
  // Excel needs the byte order mark to read UTF-8.
  const table = new Blob(["\ufeff", ...lines], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(table), download: "counts.csv" }).click();
}

filter.onchange = draw;
byId("save").onclick = saveCounts;
addEventListener("storage", draw);
// This also fires on coming back from a video's page, to a copy of this one that the browser kept.
addEventListener("pageshow", draw);
draw();
