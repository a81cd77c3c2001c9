const { verbs, objects, cells, named_verbs, named_objects } =
  JSON.parse(document.getElementById("map-data").textContent);
const mostTrained = cells.reduce((most, cell) => Math.max(most, cell[2]), 1);

function add(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function colour([, , trained, , right]) {
  if (trained) return `hsl(210 6% ${86 - (56 * Math.log(trained)) / Math.log(mostTrained + 1)}%)`;
  const end = right < 50 ? "#d55e00" : "#0072b2";
  return `color-mix(in oklab, ${end} ${2 * Math.abs(right - 50)}%, #e6cf7a)`;
}

function describe([row, column, trained, tested, right]) {
  const training = trained ? `${trained} training clips` : "unseen";
  const result = tested ? `${right}% of ${tested} clips right` : "not evaluated";
  return `${verbs[row]} · ${objects[column]}: ${training}; ${result}`;
}

function label(svg, name, longest, attributes) {
  const shown = name.length > longest ? `${name.slice(0, longest - 1)}…` : name;
  add(add(svg, "text", attributes, shown), "title", {}, name);
}

function draw(id, rows, columns, named) {
  const room = (names, longest) => 14 + 6.4 * Math.min(longest, Math.max(...names.map((n) => n.length)));
  const left = named ? room(verbs.slice(0, rows), 48) : 0;
  const top = named ? 0.85 * room(objects.slice(0, columns), 18) : 0;
  const size = named ? Math.min(36, 720 / columns) : Math.min(12, 1080 / Math.max(columns, rows));
  const [width, height] = [left + columns * size + (named ? 50 : 0), top + rows * size];
  const svg = add(document.getElementById(id), "svg", { viewBox: `0 0 ${width} ${height}`, width, height });
  add(svg, "rect", { x: left, y: top, width: columns * size, height: rows * size, fill: "#fafbfc" });
  for (const cell of cells.filter(([row, column]) => row < rows && column < columns)) {
    const [x, y, side] = [left + cell[1] * size, top + cell[0] * size, named ? size - 1 : size];
    const box = add(svg, "rect", { class: "cell", x, y, width: side, height: side });
    box.style.fill = colour(cell);
    box.onpointerenter = () => (document.getElementById("readout").textContent = describe(cell));
  }
  if (!named) return;
  verbs.slice(0, rows).forEach((verb, row) =>
    label(svg, verb, 48, { x: left - 6, y: top + (row + 0.5) * size + 4, "text-anchor": "end" }));
  objects.slice(0, columns).forEach((object, column) =>
    label(svg, object, 18, { transform: `translate(${left + (column + 0.6) * size} ${top - 5}) rotate(-55)` }));
}

draw("named-map", Math.min(verbs.length, named_verbs), Math.min(objects.length, named_objects), true);
if (document.getElementById("whole-map")) draw("whole-map", verbs.length, objects.length, false);
