// Plays the video, and keeps the playhead with it. Without a video, the playhead still moves.
const video = byId("video");
// The action at whose end the video is to stop, or null.
let playedAction = null;
// The starts of the guesses that "Least sure" has played.
const doubted = new Set();

const isTyping = () => document.activeElement instanceof HTMLInputElement;

function movePlayhead(moment) {
  state.time = moment;
  if (!isTyping()) releaseDistantChoice();
  drawPlayhead();
}

function seek(moment, { scrolls = true } = {}) {
  playedAction = null;
  // Just inside the frame, so that the player does not show the one before.
  const inside = Math.min(moment + SLACK / 2, data.seconds);
  video.currentTime = inside;
  movePlayhead(inside);
  if (scrolls) scrollStripTo(inside);
}

// A browser rejects this if the video is missing, or is paused again at once.
function play() {
  video.play().catch(() => {});
}

function playOrPause() {
  if (video.paused) play();
  else video.pause();
}

function playAction(action) {
  if (!action) return;
  choose(action);
  seek(action.start);
  playedAction = action;
  play();
}

// Each guess comes up once, before any comes up again.
function playLeastSure() {
  const guesses = listedActions().filter((span) => span.kind === "guess");
  if (guesses.length === 0) return;
  guesses.sort((one, other) => one.probability - other.probability);
  if (guesses.every((guess) => doubted.has(guess.start))) doubted.clear();
  const guess = guesses.find((each) => !doubted.has(each.start));
  doubted.add(guess.start);
  playAction(guess);
}

function lastFrameOf(span) {
  return Math.max(span.end - frameSeconds, span.start);
}

function stepFrames(count) {
  video.pause();
  const frame = nearestFrame(frameAt(state.time) + count * frameSeconds);
  seek(clamp(frame, WHOLE_VIDEO.start, lastFrameOf(WHOLE_VIDEO)));
}

// The strip follows the playhead, unless it has been scrolled away from it.
function followVideo() {
  const scrolls = isInView(state.time);
  if (playedAction && !video.paused && video.currentTime >= lastFrameOf(playedAction)) {
    video.pause();
    seek(lastFrameOf(playedAction), { scrolls });
    return;
  }
  movePlayhead(video.currentTime);
  if (scrolls) scrollStripTo(state.time);
}

function followEachFrame() {
  if (video.paused) return;
  followVideo();
  requestAnimationFrame(followEachFrame);
}

function showUnplayable() {
  byId("unplayable").hidden = false;
  video.hidden = true;
}

function connectVideo() {
  video.ontimeupdate = followVideo;
  video.onplay = followEachFrame;
  // The player's own bar may leave the action that was being played.
  video.onseeking = () => {
    if (Math.abs(video.currentTime - state.time) > 2 * frameSeconds) playedAction = null;
  };
  video.onerror = showUnplayable;
  if (video.error) showUnplayable();
}
