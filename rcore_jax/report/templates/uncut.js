// The misses and false alarms of the held-out timelines, each played from its own recording.
const heldOut = JSON.parse(byId("held-out").textContent);
const SECONDS_AROUND = 2;

function clockTime(seconds) {
  const time = new Date(1000 * seconds).toISOString().slice(11, 19);
  return time.replace(/^00:0?/, "");
}

function whatHappened(action, { outcome, instead }) {
  if (outcome === "missed") {
    if (instead === action) return `Labelled ${action}. The timeline says so too, but with the wrong edges.`;
    return `Labelled ${action}, but the timeline says ${instead}.`;
  }
  if (instead === action) return `The timeline says ${action}, and so do the labels, but with other edges.`;
  return `The timeline says ${action}, but the labels say ${instead}.`;
}

// Plays a mistake over and over, with a little before and after. A bar shows which part it is.
function moment({ video, start, end, filmstrip }) {
  const { name, link } = heldOut.videos[video];
  if (filmstrip) return player(filmstrip, name);
  const unplayable = element("p", { className: "notice" }, `This browser cannot find or play ${name}. Open it in a player, at ${clockTime(start)}.`);
  if (!link) return unplayable;

  const [from, to] = [Math.max(start - SECONDS_AROUND, 0), end + SECONDS_AROUND];
  const along = (seconds) => (100 * (Math.min(Math.max(seconds, from), to) - from)) / (to - from);
  const span = element("span", { className: "fill", style: `left: ${along(start)}%; width: ${along(end) - along(start)}%` });
  const playhead = element("span", { className: "playhead" });
  const node = element("video", { src: `${link}#t=${from}`, ariaLabel: name, controls: true, muted: true, autoplay: plays });
  const shown = element("div", {}, node, element("span", { className: "bar", ariaHidden: true }, span, playhead));
  node.ontimeupdate = () => {
    playhead.style.left = `${along(node.currentTime)}%`;
    // Whoever seeks well past the end wants to watch on.
    if (node.currentTime >= to && node.currentTime < to + 1) node.currentTime = from;
  };
  node.onended = () => {
    node.currentTime = from;
    node.play();
  };
  node.onerror = () => shown.replaceWith(unplayable);
  return shown;
}

// Opens a dialog on one of an action's `mistakes`, from which the others are a key away.
function watch(action, mistakes, first) {
  const button = (label, onclick) => element("button", { type: "button", onclick }, label);
  const stage = element("div");
  const caption = element("p", { ariaLive: "polite" });
  const place = element("small");
  const previous = button("Previous", () => show(current - 1));
  const next = button("Next", () => show(current + 1));
  const toolbar = element("div", { className: "toolbar" }, previous, next, place, button("Close", () => dialog.close()));
  const dialog = element("dialog", { className: "clip moment", ariaLabel: `Mistakes of ${action}` }, stage, caption, toolbar);

  let current = first;
  function show(index) {
    current = (index + mistakes.length) % mistakes.length;
    const mistake = mistakes[current];
    const where = `${heldOut.videos[mistake.video].name}, at ${clockTime(mistake.start)}, for ${(mistake.end - mistake.start).toFixed(1)} s`;
    stage.replaceChildren(moment(mistake));
    caption.replaceChildren(element("b", {}, whatHappened(action, mistake)), element("small", {}, where));
    place.textContent = `${current + 1} of ${mistakes.length}`;
  }
  show(first);
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  next.focus();
}

function listOf(action, title, mistakes) {
  if (!mistakes.length) return "";
  const buttons = mistakes.map((mistake, index) => {
    const label = mistake.instead === action ? "wrong edges" : mistake.instead;
    const properties = { type: "button", title: heldOut.videos[mistake.video].name, onclick: () => watch(action, mistakes, index) };
    return element("button", properties, `${label} `, element("small", {}, clockTime(mistake.start)));
  });
  return element("div", {}, element("h3", {}, title), element("div", { className: "mistakes" }, ...buttons));
}

const mistakesByAction = new Map(Object.entries(heldOut.mistakes));
for (const details of document.querySelectorAll("details[data-action]")) {
  const action = details.dataset.action;
  const mistakes = mistakesByAction.get(action) ?? [];
  const lists = details.querySelector(".watch");
  details.ontoggle = () => {
    if (!details.open || lists.hasChildNodes()) return;
    const misses = mistakes.filter((mistake) => mistake.outcome === "missed");
    const falseAlarms = mistakes.filter((mistake) => mistake.outcome !== "missed");
    lists.append(listOf(action, "Misses, by what the timeline says", misses), listOf(action, "False alarms, by what the labels say", falseAlarms));
    const absent = details.dataset.mistakes - mistakes.length;
    if (absent) lists.append(element("p", {}, element("small", {}, `This page lacks ${counted(absent, "mistake")}. The run’s held_out_timelines.csv lists them all.`)));
  };
  details.ontoggle();
  document.querySelector(`a[href="#${details.id}"]`).onclick = () => {
    details.open = true;
  };
}
