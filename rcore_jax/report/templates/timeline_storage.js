// Keeps a person's work in the browser, where every tab and every later page of the video finds it.
const STORAGE_KEY = storageKeyOf(data.path);
// What this tab last read or wrote. Any other text is another tab's.
let knownText = null;
const UNSTORED_WORK_ID = newWorkId();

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

// Work that the browser did not take is gone after a reload. It is saved under an id of this tab's
// own, so that no later table, which would lack it, replaces that one.
function idToSave(work) {
  const isStored = storedText(STORAGE_KEY) === JSON.stringify(work);
  return isStored && work.id ? work.id : UNSTORED_WORK_ID;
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
