// Draws the strip under the video: an overview, a ruler, and a lane of bars for each part of a label.
const viewport = byId("viewport");
const track = byId("track");
const handles = [...document.querySelectorAll(".handle")];
const TICK_SECONDS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600, 86400];
const TICK_PIXELS = 70;
const TYPICAL_ACTION_PIXELS = 90;
const MOST_PIXELS_A_SECOND = 1000;
// Browsers do not lay out an element that is much wider.
const MOST_TRACK_PIXELS = 4e6;
let zoom = 1;

const shareOf = (seconds) => `${(100 * seconds) / data.seconds}%`;

// The distance of a moment from the left edge of the view.
function pixelOf(moment) {
  return (track.clientWidth * moment) / data.seconds - viewport.scrollLeft;
}

function isInView(moment) {
  const pixel = pixelOf(moment);
  return pixel >= -1 && pixel <= viewport.clientWidth + 1;
}

function scrollStripTo(moment) {
  if (!isInView(moment)) viewport.scrollLeft += pixelOf(moment) - viewport.clientWidth / 4;
}

// The model's names are spread over the colour wheel, and new names share one hue.
function hueOf(part, name) {
  const names = data.names[part];
  if (!names.includes(name)) return 60;
  return 250 + (360 * names.indexOf(name)) / names.length;
}

function placed(node, span) {
  node.style.left = shareOf(span.start);
  node.style.width = shareOf(lengthOf(span));
  return node;
}

function bar(action, part, text = "") {
  const node = element("div", { className: "bar", title: nameOf(action) }, element("span", {}, text));
  node.classList.toggle("guess", action.kind === "guess");
  node.classList.toggle("unseen", action.seen === false);
  node.style.setProperty("--hue", hueOf(part, action[part]));
  return placed(node, action);
}

function laneBar(action, part) {
  const hasTick = part === "verb" && action.kind === "checked";
  return bar(action, part, hasTick ? `✓ ${action[part]}` : action[part]);
}

function idleBar(span) {
  return placed(element("div", { className: "idle", title: "Idle" }), span);
}

// Gives `parent` a node for each span. The nodes of unchanged spans stay, and keep the focus.
function drawEach(parent, spans, nodeOf) {
  const keys = new Set(spans.map(keyOf));
  for (const node of [...parent.children]) {
    if (!keys.has(node.dataset.key)) node.remove();
  }
  let following = parent.firstElementChild;
  for (const span of spans) {
    if (following?.dataset.key === keyOf(span)) {
      following = following.nextElementSibling;
      continue;
    }
    const node = nodeOf(span);
    node.dataset.key = keyOf(span);
    if (isAction(span)) node.dataset.start = span.start;
    parent.insertBefore(node, following);
  }
}

function drawStrip(spans) {
  for (const part of PARTS) {
    drawEach(byId(part), spans, (span) => (isAction(span) ? laneBar(span, part) : idleBar(span)));
  }
  drawEach(byId("overview-bars"), spans, (span) => (isAction(span) ? bar(span, "verb") : idleBar(span)));
}

function drawHandles(action) {
  for (const handle of handles) {
    handle.hidden = !action;
    if (action) handle.style.left = shareOf(action[handle.dataset.edge]);
  }
}

// Only the ticks in view exist, however long the video is.
function drawRuler() {
  const secondsPerPixel = data.seconds / track.clientWidth;
  const start = viewport.scrollLeft * secondsPerPixel;
  const end = start + viewport.clientWidth * secondsPerPixel;
  const step = TICK_SECONDS.find((each) => each >= TICK_PIXELS * secondsPerPixel) ?? data.seconds;
  const ticks = [];
  for (let number = Math.floor(start / step); number * step < end; number++) {
    const tick = element("span", {}, clock(number * step, step < 1 ? 1 : 0));
    tick.style.left = shareOf(number * step);
    ticks.push(tick);
  }
  byId("ruler").replaceChildren(...ticks);
  placed(byId("in-view"), { start, end });
}

// At a zoom of 1 the whole video is in view. The playhead goes to the middle.
function setZoom(wanted) {
  const mostPixels = Math.min(MOST_TRACK_PIXELS, MOST_PIXELS_A_SECOND * data.seconds);
  const most = Math.max(mostPixels / viewport.clientWidth, 1);
  zoom = clamp(wanted, 1, most);
  track.style.width = `${100 * zoom}%`;
  viewport.scrollLeft += pixelOf(state.time) - viewport.clientWidth / 2;
  byId("out").disabled = zoom === 1;
  byId("in").disabled = zoom === most;
  drawRuler();
}

function zoomToTypicalAction() {
  const lengths = state.spans.filter(isAction).map(lengthOf);
  lengths.sort((one, other) => one - other);
  const median = lengths[Math.floor(lengths.length / 2)] ?? data.seconds;
  const trackPixels = (TYPICAL_ACTION_PIXELS * data.seconds) / median;
  setZoom(trackPixels / viewport.clientWidth);
}
