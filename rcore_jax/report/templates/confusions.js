// For plain classes, a class's index is also that of its pair.
const counts = [...document.querySelectorAll("#confusions button")];

function clipsOfCount(button) {
  const [truth, called] = [Number(button.dataset.truth), Number(button.dataset.called)];
  return (data.answers.model[truth] ?? []).filter((clip) => clip.called === called);
}

function markChosen(chosen) {
  for (const button of counts) button.ariaPressed = button === chosen;
}

function chooseCount(button) {
  const [truth, called, clips] = ["truth", "called", "clips"].map((name) => Number(button.dataset[name]));
  const isRight = truth === called;
  const totals = isRight ? { errors: 0, right: clips } : { errors: clips, right: 0 };
  choose(nameOf(truth), isRight ? "Called right" : `Called ${nameOf(called)}`, clipsOf(truth, clipsOfCount(button), totals));
  markChosen(button);
  byId("class").value = "";
}

for (const button of counts) {
  button.onclick = () => {
    chooseCount(button);
    byId("chosen").scrollIntoView({ block: "nearest" });
  };
}
byId("class").onchange = () => {
  if (!byId("class").value) return;
  const truth = Number(byId("class").value);
  choose(nameOf(truth), "All its clips", allClipsOf(truth));
  markChosen(null);
};

const mistakes = counts.filter((button) => button.dataset.truth !== button.dataset.called);
const [commonest] = mistakes.sort((first, second) => second.dataset.clips - first.dataset.clips);
markChosen(null);
if (commonest && startsEmbedded(Number(commonest.dataset.truth), clipsOfCount(commonest))) chooseCount(commonest);
