// Keeps a person's work in the browser, where every tab and every later page of the video finds it.
const STORAGE_KEY = `rcore-timeline-2 ${data.path}`;
// What this tab last read or wrote. Any other text is another tab's.
let knownText = null;

// A browser may refuse storage to a local file.
function storedText(key) {
  try {
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}

// Returns the stored work if this tab has not seen it yet, and otherwise null.
function newlyStoredWork() {
  const text = storedText(STORAGE_KEY);
  if (text === null || text === knownText) return null;
  knownText = text;
  return JSON.parse(text);
}

function loadWork() {
  const stored = newlyStoredWork();
  if (stored) return stored;
  const older = storedText(FIRST_FORMAT_KEY);
  return newWork(older ? correctionsOfFirstFormat(older) : []);
}

// Returns whether the browser took it. Its storage may be off, or full.
function storeWork(work) {
  const text = JSON.stringify(work);
  try {
    localStorage.setItem(STORAGE_KEY, text);
  } catch {
    return false;
  }
  knownText = text;
  return true;
}
