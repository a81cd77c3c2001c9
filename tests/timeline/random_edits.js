// Works the page's own controls, step by step, and then undoes and redoes everything.
// Returns what was selected at each step, and the starts in the list and the table after it.
(steps) => {
  const byId = (id) => document.getElementById(id);
  // A table is read on its way to the download, so the browser draws nothing between the steps.
  let saved;
  window.Blob = function ([text]) {
    saved = text;
  };
  URL.createObjectURL = () => "";
  HTMLAnchorElement.prototype.click = () => {};

  function table() {
    byId("save").click();
    // The stamp has the time of the save.
    return saved.replace(/page-save-[\d-]+/, "stamp");
  }

  function type(field, text) {
    byId(field).value = text;
    byId(field).dispatchEvent(new Event("change"));
  }

  function act({ edit, label }, from, to) {
    if (edit === "label") {
      type("edit-verb", label);
    } else if (edit === "start" || edit === "end") {
      type(`edit-${edit}`, from);
    } else if (edit === "nothing-more" || edit === "not-watched") {
      byId("watched").click();
      type("watched-start", from);
      type("watched-end", to);
      byId(edit).click();
      byId("cancel").click();
    } else {
      byId(edit).click();
    }
  }

  function pressWhileEnabled(id) {
    const tables = [];
    while (!byId(id).disabled) {
      byId(id).click();
      tables.push(table());
    }
    return tables;
  }

  const first = table();
  const done = [];
  for (const step of steps) {
    const rows = [...byId("rows").children];
    const row = rows[Math.floor(step.row * rows.length)];
    row?.click();
    const time = Math.min(Math.max(Number(row?.dataset.start ?? 0) + step.offset, 0), 120);
    byId("video").currentTime = time;
    byId("video").dispatchEvent(new Event("timeupdate"));
    if (byId("both").ariaPressed !== String(step.both)) byId("both").click();
    const selected = rows.findIndex((each) => each.matches(".current"));
    const stretch = [time.toFixed(3), Math.min(time + 6, 120).toFixed(3)];
    act(step, ...stretch);
    const listed = [...byId("rows").children].map((each) => Number(each.dataset.start));
    done.push({ selected, stretch: stretch.map(Number), listed, table: table() });
  }
  return { first, done, undone: pressWhileEnabled("undo"), redone: pressWhileEnabled("redo") };
}
