const data = JSON.parse(byId("data").textContent);
const isPooled = byId("map").dataset.pooled === "True";
const plays = !matchMedia("(prefers-reduced-motion: reduce)").matches;
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const nameOf = (pair) =>
  [data.verbs[Math.floor(pair / data.objects.length)], data.objects[pair % data.objects.length]].filter(Boolean).join(" · ");
const isPlain = !data.objects[0];

function player({ picture, frames, aspect }, name) {
  const button = element("button", { type: "button", className: "filmstrip", ariaPressed: plays });
  button.append(element("img", { src: picture, alt: `Play or pause ${name}` }));
  button.style.setProperty("--frames", frames);
  button.style.setProperty("--aspect", aspect);
  button.onclick = () => (button.ariaPressed = button.ariaPressed === "false");
  return button;
}

function video(clip, instead) {
  const node = element("video", { src: clip.link, ariaLabel: clip.id, controls: true, muted: true, autoplay: plays });
  node.loop = !clip.link.includes("#");
  node.onerror = () => node.replaceWith(instead());
  return node;
}

// A clip past the page's budget plays from its own file, and is only fetched when it is asked for.
function footage(clip) {
  if ("filmstrip" in clip) return player(data.filmstrips[clip.filmstrip], clip.id);
  return clip.link ? video(clip, () => element("small", {}, "This browser cannot find or play the clip’s file.")) : "";
}

// From the clip's own file if it can be played, since the page holds only small frames.
function enlarge(clip, caption) {
  const close = element("button", { type: "button", autofocus: true }, "Close");
  const moving = clip.link && "filmstrip" in clip ? video(clip, () => footage(clip)) : footage(clip);
  const dialog = element("dialog", { className: "clip", ariaLabel: clip.id }, moving, caption, close);
  close.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function card(clip) {
  const right = clip.called === clip.pair;
  const answer = element("b", { className: right ? "right" : "wrong" }, right ? "Right" : `Called ${nameOf(clip.called)}`);
  const about = `${clip.sure < 1 ? "under 1" : clip.sure}% sure${isPooled && !isPlain ? `, when ${clip.seen ? "seen" : "unseen"}` : ""}`;
  const caption = element("figcaption", {}, answer, element("small", {}, about), element("small", {}, clip.id));
  const moving = footage(clip);
  return element("figure", { className: moving ? "clip" : "clip bare" }, moving, caption);
}

// `groups` has 0 for the pair's clips when it was unseen, and 1 for those when it was seen.
function clipsOf(pair, groups = [0, 1]) {
  const clips = groups.flatMap((group) => data.pairs[pair]?.[group] ?? []).map((row) => data.clips[row]);
  const shown = element("div", { className: "clips" }, ...clips.map(card));
  if (clips.some((clip) => !("filmstrip" in clip || clip.link)))
    shown.append(element("p", {}, element("small", {}, "A clip with no picture was not found, or did not fit in this page.")));
  if (pair in data.pairs && !clips.length)
    shown.append(element("p", {}, element("small", {}, "Its clips did not fit in this page. They are in predictions.csv.")));
  return shown;
}

for (const details of document.querySelectorAll("details[data-pair]")) {
  details.ontoggle = () => {
    details.querySelector(".clips")?.remove();
    if (details.open) details.append(clipsOf(Number(details.dataset.pair), [details.dataset.seen]));
  };
}
for (const figure of document.querySelectorAll("[data-doubt]")) {
  const clip = data.doubted[figure.dataset.doubt];
  if ("filmstrip" in clip) figure.prepend(footage(clip));
  if (!("filmstrip" in clip || clip.link)) continue;
  const [caption, button] = [figure.querySelector("figcaption"), element("button", { type: "button" }, "Enlarge")];
  const copy = element("p", {}, ...caption.cloneNode(true).children);
  button.onclick = () => enlarge(clip, copy);
  caption.append(button);
}
for (const figure of document.querySelectorAll("[data-filmstrip]"))
  figure.prepend(player(JSON.parse(figure.dataset.filmstrip), "a mixed clip"));
