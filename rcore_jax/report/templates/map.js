const [map, grid] = [byId("map"), byId("grid")];
const isPooled = map.dataset.pooled === "True";
const mostTrained = data.cells.reduce((most, cell) => Math.max(most, cell[1]), 1);
let rows, columns, cursor, picked;

const pairAt = ([row, column]) => rows[row] * data.objects.length + columns[column];

function placeOf(pair) {
  const place = [rows.indexOf(Math.floor(pair / data.objects.length)), columns.indexOf(pair % data.objects.length)];
  return place.includes(-1) ? null : place;
}

function shape(tag, attributes, fill) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  if (fill) node.style.fill = fill;
  return node;
}

function colour(cell, right, clips) {
  if (byId("colour").value === "counts")
    return `color-mix(in oklab, var(--ink) ${(100 * Math.log1p(cell.trained)) / Math.log1p(mostTrained)}%, var(--line))`;
  if (!clips) return "color-mix(in oklab, var(--grey) 45%, var(--page))";
  const share = right / clips;
  return `color-mix(in oklab, var(${share < 0.5 ? "--bad" : "--good"}) ${200 * Math.abs(share - 0.5)}%, var(--half))`;
}

function marks(cell, y, x) {
  const square = { class: "cell", x: x + 0.05, y: y + 0.05, width: 0.9, height: 0.9, rx: 0.12 };
  const disc = { class: "cell", cx: x + 0.5, cy: y + 0.5, r: cell.trained ? 0.28 : 0.42 };
  return [
    ...(cell.trained ? [shape("rect", square, colour(cell, cell.seenRight, cell.seen))] : []),
    ...(cell.unseen ? [shape("circle", disc, colour(cell, cell.unseenRight, cell.unseen))] : []),
  ];
}

function describe(pair) {
  const { trained, seen, seenRight, unseen, unseenRight } = cells.get(pair);
  const result = (right, clips) => `${right.toLocaleString("en")} of ${counted(clips, "test clip")} right`;
  if (isPooled)
    return [`${counted(trained, "clip")}.`, seen && `When seen, ${result(seenRight, seen)}.`,
      unseen && `When unseen, ${result(unseenRight, unseen)}.`].filter(Boolean).join(" ");
  if (!trained) return `Unseen; ${result(unseenRight, unseen)}.`;
  return `${counted(trained, "training clip")}; ${seen ? result(seenRight, seen) : "not tested"}.`;
}

function outline(name, place) {
  grid.querySelector(`.${name}`)?.remove();
  if (place) grid.append(shape("rect", { class: name, x: place[1], y: place[0], width: 1, height: 1, rx: 0.14 }));
}

function point(place) {
  cursor = place;
  outline("cursor", place);
  map.querySelectorAll(".current").forEach((label) => label.classList.remove("current"));
  if (place) [".verbs", ".objects"].forEach((axis, i) => map.querySelector(axis).children[place[i]].classList.add("current"));
  const pair = place && pairAt(place);
  byId("readout").replaceChildren(...(cells.has(pair) ? [element("b", {}, nameOf(pair)), `: ${describe(pair)}`] : []));
  if (!rows.length || !columns.length) byId("readout").textContent = "No name matches.";
}

function pick(pair) {
  if (!cells.has(pair)) return;
  picked = pair;
  outline("picked", placeOf(pair));
  choose(nameOf(pair), describe(pair), allClipsOf(pair));
}

function draw() {
  const matching = (order, names, box) => {
    const words = byId(box).value.toLowerCase().split(/\s+/);
    return order.filter((index) => words.every((word) => names[index].toLowerCase().includes(word)));
  };
  [rows, columns] = [matching(data.rows, data.verbs, "find-verb"), matching(data.columns, data.objects, "find-object")];
  const labels = (order, names) => order.map((index) => element("span", { title: names[index] }, names[index]));
  map.querySelector(".verbs").replaceChildren(...labels(rows, data.verbs));
  map.querySelector(".objects").replaceChildren(...labels(columns, data.objects));
  const room = map.clientWidth - map.querySelector(".verbs").offsetWidth - 16;
  const size = Math.max(24, Math.min(46, Math.floor(Math.min(room / columns.length, 460 / rows.length))));
  map.style.setProperty("--size", `${size}px`);
  grid.setAttribute("viewBox", `0 0 ${columns.length} ${rows.length}`);
  grid.setAttribute("width", size * columns.length);
  grid.setAttribute("height", size * rows.length);
  grid.replaceChildren();
  for (const [pair, cell] of cells) {
    const place = placeOf(pair);
    if (place) grid.append(...marks(cell, ...place));
  }
  outline("picked", placeOf(picked));
  point(null);
  for (const legend of document.querySelectorAll("[data-colour]")) legend.hidden = legend.dataset.colour !== byId("colour").value;
}

function placeUnder(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(grid.getScreenCTM().inverse());
  return x >= 0 && y >= 0 && x < columns.length && y < rows.length ? [Math.floor(y), Math.floor(x)] : null;
}

function open(place) {
  if (!place || !cells.has(pairAt(place))) return;
  pick(pairAt(place));
  byId("chosen").scrollIntoView({ block: "nearest" });
}

// The labels stay in place as the map scrolls, so the cursor must keep clear of them.
function reveal([row, column]) {
  const [corner, size] = [map.querySelector(".corner"), grid.clientHeight / rows.length];
  const within = (now, start, room) => Math.min(start, Math.max(now, start + size - room));
  map.scrollLeft = within(map.scrollLeft, column * size, map.clientWidth - corner.offsetWidth);
  map.scrollTop = within(map.scrollTop, row * size, map.clientHeight - corner.offsetHeight);
}

map.onkeydown = (event) => {
  if (!rows.length || !columns.length || event.altKey || event.ctrlKey || event.metaKey) return;
  const moves = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1],
    PageUp: [-10, 0], PageDown: [10, 0], Home: [0, -Infinity], End: [0, Infinity] };
  if (event.key in moves) {
    const moved = (from) => [rows, columns].map(({ length }, i) => Math.max(0, Math.min(length - 1, from[i] + moves[event.key][i])));
    let place = cursor ? moved(cursor) : [0, 0];
    while (event.shiftKey && !cells.has(pairAt(place)) && `${moved(place)}` !== `${place}`) place = moved(place);
    point(place);
    reveal(place);
  } else if (event.key === "Enter" || event.key === " ") open(cursor);
  else return;
  event.preventDefault();
};
map.onfocus = () => map.matches(":focus-visible") && !cursor && rows.length && columns.length && point([0, 0]);
grid.onpointermove = (event) => `${placeUnder(event)}` !== `${cursor}` && point(placeUnder(event));
grid.onpointerleave = () => point(null);
grid.onclick = (event) => open(placeUnder(event));
byId("find-verb").oninput = byId("find-object").oninput = byId("colour").onchange = draw;
byId("whole").onclick = () => (byId("whole").ariaPressed = map.classList.toggle("whole"));

draw();
const content = map.querySelector(".verbs").offsetWidth + grid.clientWidth + 16;
map.closest(".explorer").style.setProperty("--map-width", `${Math.max(content, 380)}px`);
byId("whole").hidden = map.scrollWidth <= map.clientWidth && map.scrollHeight <= map.clientHeight;
const first = Number(map.dataset.first);
if (startsEmbedded(first, data.answers.model[first] ?? [])) pick(first);
