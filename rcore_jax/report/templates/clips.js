const data = JSON.parse(byId("data").textContent);
const plays = !matchMedia("(prefers-reduced-motion: reduce)").matches;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (pair) =>
  [data.verbs[Math.floor(pair / data.objects.length)], data.objects[pair % data.objects.length]].filter(Boolean).join(" · ");
// The map's cells: each pair's training clips, and its tests by the model in use.
const cells = new Map(
  data.cells.map(([pair, trained, seen, seenRight, unseen, unseenRight]) =>
    [pair, { trained, seen, seenRight, unseen, unseenRight }]));
const MISTAKES_AT_ONCE = 4;
const [LONGEST_LOOP_SECONDS, UNTIMED_LOOP_SECONDS] = [20, 2];

function pace(seconds) {
  if (!seconds) return "speed unknown";
  if (seconds > LONGEST_LOOP_SECONDS) return `${Math.round(seconds)} s, sped up`;
  return `${seconds.toFixed(1)} s`;
}

// It plays at the clip's true speed, since a slow action looks like another when it is hurried.
function player({ picture, frames, aspect, seconds }, name) {
  const button = element("button", { type: "button", className: "filmstrip", ariaPressed: plays });
  button.append(element("img", { src: picture, alt: `Play or pause ${name}` }));
  if (frames > 1) button.append(element("span", {}, pace(seconds)));
  button.style.setProperty("--frames", frames);
  button.style.setProperty("--aspect", aspect);
  button.style.setProperty("--loop", `${Math.min(seconds || UNTIMED_LOOP_SECONDS, LONGEST_LOOP_SECONDS)}s`);
  button.onclick = () => (button.ariaPressed = button.ariaPressed === "false");
  return button;
}

function video(clip, instead) {
  const node = element("video", { src: clip.link, ariaLabel: clip.id, controls: true, muted: true, autoplay: plays });
  node.loop = !clip.link.includes("#");
  node.onerror = () => node.replaceWith(instead());
  return node;
}

// A clip past the page's budget plays from its own file, and is only fetched when it is asked for.
function footage(clip) {
  if ("filmstrip" in clip) return player(data.filmstrips[clip.filmstrip], clip.id);
  return clip.link ? video(clip, () => element("small", {}, "This browser cannot find or play the clip’s file.")) : "";
}

// From the clip's own file if it can be played, since the page holds only small frames.
function enlarge(clip, caption) {
  const close = element("button", { type: "button", autofocus: true }, "Close");
  const moving = clip.link && "filmstrip" in clip ? video(clip, () => footage(clip)) : footage(clip);
  const dialog = element("dialog", { className: "clip", ariaLabel: clip.id }, moving, caption, close);
  close.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function card(clip, pair, saysIfSeen) {
  const right = clip.called === pair;
  const answer = element("b", { className: right ? "right" : "wrong" }, right ? "Right" : `Called ${nameOf(clip.called)}`);
  let about = `Probability ${clip.probability < 1 ? "under 1" : clip.probability}%`;
  if (saysIfSeen) about += clip.seen ? ", when seen" : ", when unseen";
  const caption = element("figcaption", {}, answer, element("small", {}, about), element("small", {}, clip.id));
  const moving = footage(clip);
  return element("figure", { className: moving ? "clip" : "clip bare" }, moving, caption);
}

// Shows some of a pair's `clips`, and says how many of its `errors` and right answers those are.
function clipsOf(pair, clips, { errors, right }) {
  const mistakes = clips.filter((clip) => clip.called !== pair);
  const successes = clips.filter((clip) => clip.called === pair);
  const saysIfSeen = clips.some((clip) => clip.seen) && clips.some((clip) => !clip.seen);
  const cardOf = (clip) => card(clip, pair, saysIfSeen);
  const count = element("small", { className: "count", ariaLive: "polite" });
  const more = element("button", { type: "button" }, "Show more mistakes");
  const moreRow = element("p", {}, more);
  const grid = element("div", { className: "clips" }, element("p", {}, count), moreRow, ...successes.map(cardOf));

  let shown = 0;
  more.onclick = () => {
    const next = mistakes.slice(shown, shown + MISTAKES_AT_ONCE);
    moreRow.before(...next.map(cardOf));
    shown += next.length;
    moreRow.hidden = shown === mistakes.length;
    const parts = [];
    if (errors) parts.push(`${shown} of ${counted(errors, "mistake")}`);
    if (right) parts.push(`${successes.length} of ${counted(right, "right answer")}`);
    count.textContent = parts.length ? `Showing ${parts.join(" and ")}.` : "";
    if (moreRow.hidden && shown < errors) count.append(" The other mistakes did not fit in this page. They are in predictions.csv.");
  };
  more.onclick();
  if (clips.some((clip) => !("filmstrip" in clip || clip.link)))
    grid.append(element("p", {}, element("small", {}, "A clip with no picture was not found, or did not fit in this page.")));
  return grid;
}

// Fills the panel beside the map or the matrix.
function choose(title, about, clips) {
  const heading = element("p", {}, element("b", {}, title), element("br"), element("small", {}, about));
  byId("chosen").replaceChildren(heading, clips);
}

// The page opens with some clips chosen only if that fetches no other file.
function startsEmbedded(pair, clips) {
  const atFirst = clips.filter((clip) => clip.called !== pair).slice(0, MISTAKES_AT_ONCE);
  atFirst.push(...clips.filter((clip) => clip.called === pair));
  return atFirst.length > 0 && atFirst.every((clip) => "filmstrip" in clip || !clip.link);
}

// All that the page has of the answers of the model in use for a pair.
function allClipsOf(pair) {
  const { seen, seenRight, unseen, unseenRight } = cells.get(pair);
  const right = seenRight + unseenRight;
  return clipsOf(pair, data.answers.model[pair] ?? [], { errors: seen + unseen - right, right });
}

for (const details of document.querySelectorAll("details[data-pair]")) {
  const [pair, seen, tested, errors] = ["pair", "seen", "clips", "errors"].map((name) => Number(details.dataset[name]));
  details.ontoggle = () => {
    details.querySelector(".clips")?.remove();
    if (!details.open) return;
    const clips = (data.answers[details.dataset.part][pair] ?? []).filter((clip) => clip.seen === seen);
    details.append(clipsOf(pair, clips, { errors, right: tested - errors }));
  };
}
for (const figure of document.querySelectorAll("[data-doubt]")) {
  const clip = data.doubted[figure.dataset.doubt];
  if ("filmstrip" in clip) figure.prepend(footage(clip));
  if (!("filmstrip" in clip || clip.link)) continue;
  const [caption, button] = [figure.querySelector("figcaption"), element("button", { type: "button" }, "Enlarge")];
  const copy = element("p", {}, ...caption.cloneNode(true).children);
  button.onclick = () => enlarge(clip, copy);
  caption.append(button);
}
for (const figure of document.querySelectorAll("[data-filmstrip]"))
  figure.prepend(player(JSON.parse(figure.dataset.filmstrip), "a mixed clip"));
