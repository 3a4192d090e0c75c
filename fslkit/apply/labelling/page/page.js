
// What the page shows, and what the mouse and the keys do. Names reach the page only as `textContent`.

const PAGE = 60; // cards at a time, which keeps the page quick with any number of photos
const $ = (id) => document.getElementById(id);
const byKey = new Map(data.cards.map((card) => [card.key, card]));
const groups = [
  {
    title: "Label these next",
    about: "The model is in doubt about these, and each is like many other doubtful photos. Their labels teach it the most.",
    kind: "corrections",
    cards: data.suggested.map((key) => byKey.get(key)),
  },
  {
    title: "Random sample",
    about:
      "To learn how good the labels are, answer these in order, right or wrong, and skip none. " +
      "They go into the checks, and teach the model nothing.",
    kind: "checks",
    cards: data.sample.map((key) => byKey.get(key)),
  },
  ...[...new Set([...data.classes, data.none])].map((label) => ({
    title: label,
    label,
    about: "The least sure come first. Each one that you confirm or change keeps that label, and becomes an example of its class.",
    kind: "corrections",
    cards: data.cards.filter((card) => card.label === label),
  })),
];
// JupyterLab's viewer allows storage, but no download.
const canDownload = () => canStore && !(frameElement?.hasAttribute("sandbox") && !frameElement.sandbox.contains("allow-downloads"));
let group = groups[0];
let place = 0; // of the current card in its group
let listByKeys = false; // was the list that has the focus opened with L?
let messageTimer;

const first = () => place - (place % PAGE);
const onPage = () => group.cards.slice(first(), first() + PAGE);
const anyAnswer = (card) => answerOf("corrections", card) ?? answerOf("checks", card);
const shownLabel = (card) => anyAnswer(card) ?? card.label;

function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function setPicture(image, key) {
  if (data.thumbnails[key]) image.src = `data:image/webp;base64,${data.thumbnails[key]}`;
  else image.hidden = true;
}

function say(text) {
  $("message").textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => ($("message").textContent = ""), 6000);
}

function makeCard(card, offset, labels) {
  const view = $("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => view.querySelector(selector);
  const here = first() + offset;
  setPicture(part(".photo"), card.key);
  Object.assign(part(".name"), { textContent: card.name, title: card.path, href: card.link });
  Object.assign(part(".second"), { textContent: `or ${card.second}`, title: `Second best: ${card.second}` });
  part("select").append(...labels.map((label) => new Option(label, label)));
  const example = data.examples[card.nearest];
  part(".nearest").hidden = !example;
  if (example) {
    setPicture(part(".nearest img"), example.key);
    part(".nearest b").textContent = example.label;
    part(".nearest span span").textContent = example.name;
    part(".nearest").title = `${example.label}: ${example.name}`;
  }
  const give = (label) => {
    answer(group.kind, [[card, label]]);
    refresh();
    if (!listByKeys) view.focus();
  };
  view.addEventListener("focusin", () => remember(here));
  part("select").onchange = (event) => give(event.target.value);
  part("select").onblur = part("select").onpointerdown = () => (listByKeys = false);
  part(".second").onclick = () => give(card.second);
  part(".confirm").onclick = () => give(shownLabel(card));
  part(".take-back").onclick = () => give(null);
  return view;
}

function stateOf(card) {
  if (anyAnswer(card) !== null) return anyAnswer(card) === card.label ? "confirmed" : "changed";
  if (card.corrections !== null) return "taken back";
  if (card.taught) return "an example";
  return data.classes.includes(card.label) ? `${Math.floor(100 * card.confidence)}% sure` : "like no class";
}

// Brings all that depends on the answers up to date, and leaves the cards where they are.
function refresh() {
  onPage().forEach((card, offset) => {
    const view = $("cards").children[offset];
    view.className = anyAnswer(card) === null ? "" : stateOf(card);
    view.querySelector(".take-back").disabled = anyAnswer(card) === null;
    view.querySelector(".state").textContent = stateOf(card);
    view.querySelector(".label").title = shownLabel(card);
    view.querySelector(".label").textContent = view.querySelector("select").value = shownLabel(card);
  });
  groups.forEach((one, index) => {
    const done = one.cards.filter((card) => answerOf(one.kind, card) !== null).length;
    $("groups").children[index].querySelector(".count").textContent = `${done} / ${one.cards.length}`;
  });
  for (const kind of KINDS) {
    const count = rowsOf(kind).length;
    Object.assign($(kind), { textContent: `${canDownload() ? "Download" : "Copy"} ${kind} (${count})`, disabled: !count });
  }
  $("undo").disabled = !undoable.length;
  $("unsaved").hidden = canStore;
}

// A group's button, and for a class that the user added, one that takes it back.
function groupRow(title, digit, open, isAdded) {
  const [row, button] = [element("div", "", ""), element("button", "group", "")];
  if (digit !== null) button.append(element("kbd", "", digit));
  button.append(element("span", "title", title), element("span", "count", open ? "" : "new"));
  row.append(Object.assign(button, { onclick: open, disabled: !open, title }));
  if (isAdded) {
    const onclick = () => {
      takeBack((label) => label === title);
      show(group, place, true);
      say(`Every answer of ${title} is taken back. Undo restores them.`);
    };
    row.append(Object.assign(element("button", "remove", "×"), { onclick, title: `Take back the class ${title}` }));
  }
  return row;
}

function digitOf(label, labels) {
  if (label === data.none) return "0";
  const number = labels.indexOf(label) + 1;
  return number >= 1 && number <= 9 ? String(number) : null;
}

function draw() {
  const labels = allLabels();
  const added = labels.filter((label) => !groups.some((one) => one.label === label));
  $("groups").replaceChildren(
    ...groups.map((one) => groupRow(one.title, digitOf(one.label, labels), () => show(one, 0), data.added.includes(one.label))),
    ...added.map((label) => groupRow(label, digitOf(label, labels), null, true)),
  );
  $("groups").children[groups.indexOf(group)].firstChild.setAttribute("aria-current", "true");
  $("title").textContent = group.title;
  $("about").textContent = group.cards.length ? group.about : "There are no photos here.";
  $("cards").replaceChildren(...onPage().map((card, offset) => makeCard(card, offset, labels)));
  const last = first() + onPage().length;
  $("place").textContent = last ? `${first() + 1} to ${last} of ${group.cards.length}` : "";
  $("previous").disabled = !first();
  $("next").disabled = last === group.cards.length;
  $("confirm-page").disabled = !last;
  refresh();
}

function remember(newPlace) {
  place = newPlace;
  if (canStore) store([["view", { group: groups.indexOf(group), place, page: data.suggested.join() }]]);
}

function show(newGroup, newPlace, redraw = false) {
  const [oldGroup, oldFirst] = [group, first()];
  group = newGroup;
  remember(Math.max(0, Math.min(newPlace, group.cards.length - 1)));
  if (redraw || group !== oldGroup || first() !== oldFirst) draw();
  if (place === first()) scrollTo(0, 0);
  // Below a notebook's cell, the page must not take the keys from the notebook.
  if (window === top || document.hasFocus()) $("cards").children[place - first()]?.focus();
}

function answerAndGoOn(label) {
  answer(group.kind, [[group.cards[place], label]]);
  refresh();
  if (label !== null && place === group.cards.length - 1) say("That was this group's last photo. G opens the next group.");
  show(group, label === null ? place : place + 1);
}

function onKey(event) {
  let { target } = event;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("copy").open) return;
  if (target.matches("select") && !listByKeys && key !== "Tab") {
    event.preventDefault(); // the mouse left the focus in this list, where a key would pick a label
    target = target.closest("article");
    target.focus();
  }
  if (target.matches("input, select")) {
    if (key === "Enter" && target.matches("input")) {
      event.preventDefault();
      $("add").click();
    }
    if (key === "Escape" || (key === "Enter" && target.matches("select"))) {
      event.preventDefault();
      show(group, place);
    }
    return;
  }
  const columns = getComputedStyle($("cards")).gridTemplateColumns.split(" ").length;
  const turn = (step) => show(groups[(groups.indexOf(group) + step + groups.length) % groups.length], 0);
  const actions = {
    ArrowLeft: () => show(group, place - 1),
    ArrowRight: () => show(group, place + 1),
    ArrowUp: () => show(group, place - columns),
    ArrowDown: () => show(group, place + columns),
    p: () => turn(-1),
    g: () => turn(1),
    n: () => $("new-class").focus(),
    u: () => $("undo").click(),
  };
  if (target.matches("article")) {
    const [card, labels] = [group.cards[place], allLabels()];
    actions.Enter = actions[" "] = () => answerAndGoOn(shownLabel(card));
    actions.Delete = actions.Backspace = () => answerAndGoOn(null);
    actions.s = () => answerAndGoOn(card.second);
    actions.l = () => {
      target.querySelector("select").focus();
      listByKeys = true;
    };
    for (const label of labels) actions[digitOf(label, labels)] = () => answerAndGoOn(label);
  }
  if (Object.hasOwn(actions, key)) {
    event.preventDefault();
    actions[key]();
  }
}

// A page cannot know whether the browser saved the file. The byte-order mark is for Excel.
function download(kind) {
  const href = URL.createObjectURL(new Blob(["\ufeff", asCsv(kind)], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: `${kind}.csv` }).click();
  show(group, place);
  say(`Look for ${kind}.csv among your browser's downloads, and give it to ${kind === "checks" ? "--check" : "--corrections"}.`);
}

// For a viewer that forbids downloads.
function offerText(kind) {
  $("file-name").textContent = `${kind}.csv`;
  $("copied").textContent = "";
  $("csv").value = asCsv(kind);
  $("copy").showModal();
  $("csv").select();
}

for (const kind of KINDS) {
  $(kind).onclick = () => (canDownload() ? download(kind) : offerText(kind));
  $(`copy-${kind}`).onclick = () => offerText(kind);
}
$("previous").onclick = () => show(group, first() - PAGE);
$("next").onclick = () => show(group, first() + PAGE);
$("undo").onclick = () => {
  undo();
  show(group, place, true);
};
$("forget").onclick = () => {
  takeBack(() => true);
  show(group, place, true);
  say("Every answer is taken back. Undo restores them.");
};
$("confirm-page").onclick = () => {
  const rest = onPage().filter((card) => answerOf(group.kind, card) === null);
  answer(group.kind, rest.map((card) => [card, shownLabel(card)]));
  show(group, place, true);
};
$("copy").onclose = () => show(group, place);
$("copy-text").onclick = () => {
  $("csv").select();
  $("copied").textContent = document.execCommand("copy") ? "Copied." : "Press Ctrl+C or ⌘C to copy it.";
};
$("copy-close").onclick = () => $("copy").close();
$("add").onclick = () => {
  const name = $("new-class").value.normalize("NFC").trim();
  if (!name) return;
  const label = addClass(name);
  const digit = digitOf(label, allLabels());
  say(`${label} is in each photo's list${digit ? `, and its key is ${digit}` : ""}.`);
  $("new-class").value = "";
  show(group, place, true);
};
addEventListener("storage", (event) => {
  if (!event.key?.startsWith(prefix) || event.key === `${prefix}view`) return;
  load();
  draw();
});
addEventListener("beforeunload", (event) => {
  if (!canStore && undoable.length) event.preventDefault();
});

$("broken").hidden = !data.broken.length;
$("broken").firstChild.textContent = `Files that could not be read: ${data.broken.length}`;
$("broken").lastChild.append(...data.broken.map((text) => element("li", "", text)));

function start() {
  load();
  document.addEventListener("keydown", onKey);
  const lastView = stored.get("view");
  const samePage = lastView?.page === data.suggested.join() && groups[lastView.group];
  show(samePage ? groups[lastView.group] : groups[0], samePage ? lastView.place : 0, true);
}

// Waiting for the first frame makes it rare that Chromium gives a storage that does not last.
requestAnimationFrame(() => setTimeout(() => (storageIsSettled() ? start() : location.reload()), 100));
