"use strict";
// The user's answers: kept in the browser, and written as CSV. They are of two kinds, "corrections" and
// "checks", which stay apart: a check that also became an example would no longer measure anything.

const KINDS = ["corrections", "checks"];
const data = JSON.parse(document.getElementById("data").textContent);
const stored = new Map(); // an entry for each answer, so that two open tabs do not undo each other's work
const undoable = [];
let canStore = true; // not in the sandbox in which Jupyter serves a file
let prefix; // of the names of this job's entries

// Chromium may give a local file an empty storage, and throw it away afterwards. So the page trusts only one
// that has a mark from an earlier load. Otherwise it leaves that mark, and loads again, a few times at most.
function storageIsSettled() {
  if (location.protocol !== "file:") return true;
  const tries = history.state?.tries ?? 0;
  try {
    canStore = localStorage.getItem("fslkit lasts") !== null;
    localStorage.setItem("fslkit lasts", "yes");
  } catch {
    canStore = false;
    return true;
  }
  const settled = canStore || tries >= 5;
  history.replaceState({ tries: settled ? 0 : tries + 1 }, "");
  return settled;
}

// Several jobs may be written to one file in turn. A job is the same while most of its first examples are.
function jobNumber() {
  try {
    const name = `fslkit ${data.place} jobs`;
    const [jobs, ours] = [JSON.parse(localStorage.getItem(name)) ?? [], new Set(data.marks)];
    const isSame = (marks) => 2 * marks.filter((mark) => ours.has(mark)).length > Math.min(marks.length, ours.size);
    const number = jobs.some(isSame) ? jobs.findIndex(isSame) : jobs.length;
    jobs[number] = data.marks;
    localStorage.setItem(name, JSON.stringify(jobs));
    return number;
  } catch {
    canStore = false;
    return data.marks[0];
  }
}

function load() {
  prefix ??= `fslkit ${data.place} ${jobNumber()} `;
  stored.clear();
  if (canStore) {
    for (const name of Object.keys(localStorage)) {
      if (name.startsWith(prefix)) stored.set(name.slice(prefix.length), JSON.parse(localStorage.getItem(name)));
    }
  } else if (location.hash.startsWith(`#${encodeURIComponent(prefix)}`)) {
    const entries = JSON.parse(decodeURIComponent(location.hash).slice(1 + prefix.length));
    for (const [name, value] of entries) stored.set(name, value);
  }
}

// `entries` are [name, value]. With no storage they go into the page's address, which outlasts a reload.
function store(entries) {
  for (const [name, value] of entries) stored.set(name, value);
  try {
    if (canStore) for (const [name, value] of entries) localStorage.setItem(prefix + name, JSON.stringify(value));
    else history.replaceState(null, "", `#${encodeURIComponent(prefix + JSON.stringify([...stored]))}`);
  } catch {
    canStore = false;
  }
}

// `card[kind]` is the answer that the page was made with. The browser's holds, unless that one is news to it.
function answerOf(kind, card) {
  const entry = stored.get(`${kind} ${card.key}`);
  return entry && (card[kind] === null || entry.replaces.includes(card[kind])) ? entry.label : card[kind];
}

// `changes` are [kind, card, label]. A label of null takes the answer back.
function apply(changes) {
  store(
    changes.map(([kind, card, label]) => {
      const name = `${kind} ${card.key}`;
      const earlier = [...(stored.get(name)?.replaces ?? []), answerOf(kind, card), card[kind]];
      return [name, { label, replaces: [...new Set(earlier)].filter((one) => one !== null) }];
    }),
  );
}

// `labels` are [card, label], and undo as one. A photo has one label, so its answer of the other kind follows.
function answer(kind, labels, classes = ownClasses()) {
  const changes = labels.flatMap(([card, label]) =>
    KINDS.filter((one) => one === kind || answerOf(one, card) !== null).map((one) => [one, card, label]),
  );
  undoable.push([changes.map(([one, card]) => [one, card, answerOf(one, card)]), ownClasses()]);
  apply(changes);
  setOwnClasses(classes);
}

function undo() {
  const [changes, classes] = undoable.pop();
  apply(changes);
  setOwnClasses(classes);
}

// Takes back every answer that `matches`, and those of the user's own classes.
function takeBack(matches) {
  const isGiven = (label) => label !== null && matches(label);
  const cards = data.cards.filter((card) => KINDS.some((kind) => isGiven(answerOf(kind, card))));
  answer(null, cards.map((card) => [card, null]), ownClasses().filter((name) => !matches(name)));
}

// Those that were typed on this page. In a later round, the answers that use them keep them.
function ownClasses() {
  const entry = stored.get("classes");
  return entry?.sample === data.sample.join() ? entry.names : [];
}

function setOwnClasses(names) {
  store([["classes", { names, sample: data.sample.join() }]]);
}

// The classifier's classes, then those that the user added or gave, and last "none of these".
function allLabels() {
  const given = KINDS.flatMap((kind) => data.cards.map((card) => answerOf(kind, card)));
  const others = [...ownClasses(), ...given].filter((name) => name !== null && name !== data.none);
  return [...new Set([...data.classes, ...others, data.none])];
}

// Returns the class of that name in any letter case, which is new only if there was none.
function addClass(name) {
  const loose = (text) => text.normalize("NFC").toUpperCase().toLowerCase().trim().replace(/\s+/g, " ");
  const known = allLabels().find((label) => loose(label) === loose(name));
  if (known === undefined) answer(null, [], [...ownClasses(), name]);
  return known ?? name;
}

// The rows of a CSV: each answer, and each that was taken back, which a saved classifier may still hold.
function rowsOf(kind) {
  const wasGiven = (card) => stored.get(`${kind} ${card.key}`)?.replaces.length;
  return data.cards.filter((card) => answerOf(kind, card) !== null || wasGiven(card));
}

// As `as_text` in spreadsheet.py: a spreadsheet must not run a label.
function asCsv(kind) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const asText = (text) => (/^[ ']*[=+\-@\t\r]/.test(text) ? `'${text}` : text);
  const row = (card) => `${quoted(card.path)},${quoted(asText(answerOf(kind, card) ?? ""))},${card.key}\r\n`;
  return `path,label,picture key\r\n${rowsOf(kind).map(row).join("")}`;
}
