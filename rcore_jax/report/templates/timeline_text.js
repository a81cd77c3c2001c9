// Text that a video's page and its folder's index have to write alike.

// Formats a length of time as 4.2 s, 3 min 20 s or 1 h 5 min.
function duration(seconds) {
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  const minutes = Math.round(seconds / 60);
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// An apostrophe keeps a spreadsheet from running a formula, and the label reader drops it.
function csvCell(value) {
  const text = String(value ?? "").replace(/^[=+\-@]/, "'$&");
  return `"${text.replaceAll('"', '""')}"`;
}

// Where the browser keeps a person's work on the video that has this whole path.
const storageKeyOf = (path) => `rcore-timeline-2 ${path}`;
