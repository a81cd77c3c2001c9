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

function tableRow(span, path) {
  const { start, end } = span;
  const row = { path, start, end, time_zero: "player", checked: span.kind === "guess" ? 0 : 1 };
  if (span.kind === "idle") return { ...row, verb: IDLE_LABEL, class: IDLE_LABEL };
  const { verb, object, probability } = span;
  return { ...row, verb, class: verb, object, probability, seen: Number(span.seen) };
}

// The checksum of RFC 1950, over the text's UTF-8.
function adler32(text) {
  let low = 1;
  let high = 0;
  for (const byte of new TextEncoder().encode(text)) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return high * 65536 + low;
}

// The last column is empty, and its header is the stamp that `page_saves.py` reads.
function labelTable(spans, path, workId) {
  let rows = "";
  for (const span of spans) {
    const row = tableRow(span, path);
    const cells = data.columns.map((column) => csvCell(row[column]));
    rows += `${cells.join(",")},\r\n`;
  }
  const stamp = `page-save-${workId}-${Date.now()}-${adler32(rows)}`;
  // Excel needs the byte order mark to read UTF-8.
  return `\ufeff${data.columns.join(",")},${stamp}\r\n${rows}`;
}
