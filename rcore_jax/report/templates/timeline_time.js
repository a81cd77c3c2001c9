// The video's frames, and times as text. Every time is in seconds, on the player's clock.
const data = JSON.parse(byId("data").textContent);
const { firstFrame, frameSeconds } = data;
const WHOLE_VIDEO = { start: inMilliseconds(firstFrame), end: data.seconds };
// A player may land just short of the time that it was asked for.
const SLACK = 0.002;

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

// Times are kept rounded, so that the edges of two spans that touch are equal.
function inMilliseconds(moment) {
  return Math.round(1000 * moment) / 1000;
}

function nearestFrame(moment) {
  const number = Math.round((moment - firstFrame) / frameSeconds);
  return inMilliseconds(firstFrame + number * frameSeconds);
}

// Returns the start of the frame that is on the screen at this moment.
function frameAt(moment) {
  const number = Math.floor((moment + SLACK - firstFrame) / frameSeconds);
  return inMilliseconds(firstFrame + number * frameSeconds);
}

// Formats a time as 1:02.500, or as 0:01:02.500 in a video of an hour or more.
function clock(moment, decimals = 3) {
  const milliseconds = Math.round(1000 * moment);
  const hours = Math.floor(milliseconds / 3_600_000);
  const minutes = Math.floor(milliseconds / 60_000) % 60;
  const seconds = Math.floor(milliseconds / 1000) % 60;
  const padded = (number, digits) => String(number).padStart(digits, "0");
  const leading = data.seconds < 3600 ? minutes : `${hours}:${padded(minutes, 2)}`;
  const whole = `${leading}:${padded(seconds, 2)}`;
  if (decimals === 0) return whole;
  return `${whole}.${padded(milliseconds % 1000, 3).slice(0, decimals)}`;
}

// Reads 62.5, 62,5, 1:02.5 or 0:01:02.5. Returns null for anything else.
function parseTime(text) {
  const typed = text.trim().replace(",", ".");
  if (!/^(\d+(:[0-5]?\d){0,2}(\.\d*)?|\.\d+)$/.test(typed)) return null;
  let seconds = 0;
  for (const part of typed.split(":")) seconds = 60 * seconds + Number(part);
  return inMilliseconds(seconds);
}
