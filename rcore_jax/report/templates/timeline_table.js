// The label table that the page saves: a row for each action and each idle span.

// The table is saved wherever the browser likes, so it names the video by its whole path.
function videoPath(video) {
  const address = new URL(video.src);
  const isMissing = video.networkState === HTMLMediaElement.NETWORK_NO_SOURCE;
  if (address.protocol !== "file:" || isMissing) return data.path;
  const path = decodeURIComponent(address.pathname);
  if (address.host) return `//${address.host}${path}`;
  // An address has a slash before a Windows drive.
  return path.replace(/^\/([A-Za-z]:)/, "$1");
}

// An apostrophe keeps a spreadsheet from running a formula, and the label reader drops it.
function csvCell(value) {
  const text = String(value ?? "").replace(/^[=+\-@]/, "'$&");
  return `"${text.replaceAll('"', '""')}"`;
}

function tableRow(span, path) {
  const { start, end } = span;
  const row = { path, start, end, time_zero: "player", checked: span.kind === "guess" ? 0 : 1 };
  if (span.kind === "idle") return { ...row, verb: IDLE_LABEL, class: IDLE_LABEL };
  const { verb, object, probability } = span;
  return { ...row, verb, class: verb, object, probability, seen: Number(span.seen) };
}

function labelTable(spans, path) {
  const lines = [data.columns.join(",")];
  for (const span of spans) {
    const row = tableRow(span, path);
    lines.push(data.columns.map((column) => csvCell(row[column])).join(","));
  }
  // Excel needs the byte order mark to read UTF-8.
  return `\ufeff${lines.join("\r\n")}\r\n`;
}
