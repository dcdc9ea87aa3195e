"use strict";
// Text from tasks and models only ever reaches the page as text nodes.
const $ = (id) => document.getElementById(id);
const read = (id) => JSON.parse($(id).textContent);
const grid = read("grid-data");
const marks = grid.marks.map(([tone, sign, caption, counts, , tags]) => (
  { tone, sign, caption, counts, has: (key) => key === tone || tags.includes(key) }
));
const named = (text, names) => text.replace(/\{([A-H])\}/g, (_, letter) => names[letter] ?? letter);
const inWords = (condition, names) => named(grid.glossary[condition] ?? condition, names);
const isFound = (mark, key) => mark?.has(key) && (mark.counts || grid.everywhere.includes(key));
const lists = Object.entries(grid.lists).map(([key, { words, ids }]) => ({ key, words, ids: new Set(ids) }));
const PAGE = 200;
const SPEAKERS = {
  seeded: "given as the agent's own words", agent: "agent", calls: "agent calls",
  given: "call made for it", thinks: "agent's reasoning", WROTE: "result of the write", BLOCKED: "the guard stopped it",
  failed: "the call failed", system: "system prompt", raw: "the endpoint's reply",
};
const FOLDED = ["system", "result", "WROTE", "raw", "thinks"];

function make(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const tasks = grid.tasks.map((task, number) => {
  const cells = task.cells.map((kind) => (kind === null ? null : marks[kind]));
  const tally = (tone) => cells.filter((mark) => isFound(mark, tone)).length;
  const listed = lists.filter((list) => list.ids.has(task.id));
  const matches = (key) => !key || tally(key) || listed.some((list) => list.key === key);
  const words = `${task.id} ${task.group} ${task.request}`.toLowerCase();
  const preference = task.names[task.preference] ?? task.preference;
  const group = (Object.keys(grid.names).length && Object.values(task.names).join(" or ")) || task.group;
  return { ...task, number, cells, tally, listed, matches, words, preference, group };
});
const headline = grid.columns.map((_, column) => tasks.some((task) => task.cells[column]?.counts));
const conditions = [...new Set(grid.columns.map(([name]) => name))];
const columnsOf = (name) => grid.columns.flatMap(([each], column) => (each === name ? [column] : []));
const state = { order: null, down: false, shown: PAGE, list: tasks, open: null, chosen: undefined };

// The grid

const facts = [["group", "kind"], ["preference", "prefers"]].filter(([key]) => tasks.some((t) => t[key]));
const WEIGHT = { bad: 1000, outside: 1000, flawed: 100, unscored: 10, invalid: 1 };
function conditionHeader(id) {
  const columns = columnsOf(id), signs = (task) => columns.map((c) => task.cells[c]?.sign ?? "");
  // What went wrong comes first, and then what is rare, such as a "no" among yeses.
  const seen = new Map();
  for (const sign of tasks.flatMap(signs)) seen.set(sign, (seen.get(sign) ?? 0) + 1);
  const weight = (mark) => (mark ? (WEIGHT[mark.tone] ?? 0) + 1 / (1 + seen.get(mark.sign)) : 0);
  const key = (task) => columns.reduce((sum, c) => sum + weight(task.cells[c]), 0);
  return { id, title: inWords(id, grid.names), key, down: true, span: columns.length, aside: !headline[columns[0]] };
}
const headers = [
  { id: "task", title: "task", key: (task) => task.id },
  ...facts.map(([id, title]) => ({ id, title, key: (task) => task[id], fact: true })),
  { id: "wrong", title: grid.tones.bad, key: (task) => task.tally("bad"), down: true, fact: true },
  ...conditions.map(conditionHeader),
];

function drawHeader() {
  const row = make("tr");
  for (const header of headers) {
    const button = make("button", "", header.title);
    header.cell = make("th", header.aside ? "aside" : header.fact ? "fact" : "", button);
    Object.assign(header.cell, { scope: "col", colSpan: header.span ?? 1, title: header.id });
    button.addEventListener("click", () => {
      state.down = state.order === header ? !state.down : Boolean(header.down);
      state.order = header;
      regrid();
    });
    row.append(header.cell);
  }
  $("grid").tHead.append(row);
  $("grid").classList.toggle("wide", grid.columns.length > 16);
}

function drawRow(task) {
  const name = make("th", "", make("button", "", task.id), ...task.listed.map((list) => make("span", "listed", list.words)));
  name.scope = "row";
  const row = make("tr", "", name, ...facts.map(([key]) => make("td", "fact", task[key])));
  row.append(make("td", "fact", String(task.tally("bad"))));
  task.cells.forEach((mark, column) => {
    const cell = make("td", `${mark?.tone ?? ""} ${headline[column] ? "" : "aside"}`, named(mark?.sign ?? "", task.names));
    if (mark) {
      cell.title = `${inWords(grid.columns[column][0], task.names)}: ${named(mark.caption, task.names)}`;
      cell.dataset.column = column;
    }
    row.append(cell);
  });
  row.addEventListener("click", (event) => {
    const { column } = event.target.dataset;
    openTask(task, column === undefined ? undefined : Number(column));
  });
  return row;
}

function drawGrid() {
  const tone = $("filter").value, words = $("search").value.trim().toLowerCase();
  state.list = tasks.filter((task) => task.matches(tone) && task.words.includes(words));
  const { order } = state, natural = new Intl.Collator("en", { numeric: true }).compare;
  if (order) {
    const keys = new Map(state.list.map((task) => [task, order.key(task)]));
    const compare = (a, b) => (typeof a === "number" ? a - b : natural(a, b));
    state.list.sort((a, b) => (state.down ? -1 : 1) * compare(keys.get(a), keys.get(b)));
  }
  for (const header of headers) header.cell.removeAttribute("aria-sort");
  order?.cell.setAttribute("aria-sort", state.down ? "descending" : "ascending");
  const shown = state.list.slice(0, state.shown);
  $("grid").tBodies[0].replaceChildren(...shown.map(drawRow));
  $("more").hidden = shown.length === state.list.length;
  const part = $("more").hidden ? "" : `, the first ${shown.length} shown`;
  $("count").textContent = `${state.list.length} of ${tasks.length} tasks${part}`;
}

function drawLegend() {
  for (const [tone, words] of Object.entries(grid.tones)) {
    const example = marks.find((mark) => mark.tone === tone);
    if (!example || tone === "plain") continue;
    $("legend").append(make("span", "", make("b", tone, example.sign.split(" ")[0] || "\u00a0"), words));
  }
  for (const [key, words] of Object.entries({ ...grid.tones, ...grid.tags })) {
    if (key !== "plain" && marks.some((mark) => isFound(mark, key))) {
      $("filter").append(new Option(`with a rollout that: ${words}`, key));
    }
  }
  for (const list of lists) $("filter").append(new Option(`on which ${list.words}`, list.key));
  $("legend").append(grid.legend);
}

// One task's rollouts

let texts, rollouts;  // parsed when first needed, so that a large page opens at once

function drawLine([speaker, text, note], first) {
  const line = make("div", `line ${speaker === "seeded" ? "seeded" : ""} ${note ? "departure" : ""}`);
  if (note) line.append(make("b", "note", `${first ? "First" : "Further"} ${grid.departure}: ${note}`));
  if (!text) return line;
  const code = ["calls", "given", "result", "WROTE", "failed", "raw"].includes(speaker);
  const body = make("div", code ? "text code" : "text", text);
  const folded = FOLDED.includes(speaker) && text.length > 120;
  line.append(
    make("span", "speaker", SPEAKERS[speaker] ?? speaker),
    folded ? make("details", "", make("summary", code ? "code" : "", text.slice(0, 120)), body) : body,
  );
  return line;
}

function drawRollout(task, column) {
  const mark = task.cells[column], saved = rollouts[task.number][column];
  const about = make("small", "", `${inWords(grid.columns[column][0], task.names)} #${grid.columns[column][1] + 1}`);
  const card = make("article", column === state.chosen ? "chosen" : "", make("h3", mark.tone, about, named(mark.caption, task.names)));
  if (!saved) {
    const why = "This transcript was left out to keep the file small. plan-audit show prints it.";
    card.append(make("p", "", mark.tone === "missing" ? "It has not run." : why));
    return card;
  }
  // The request is at the top already, unless this rollout's differs from it.
  const lines = saved[1].map((line) => line.map((number) => texts[number]))
    .filter(([speaker, text]) => speaker !== "user" || text !== task.request);
  const first = lines.findIndex((line) => line[2]);
  const drawn = lines.map((line, number) => drawLine(line, number === first));
  const last = lines.findLastIndex((line) => line[2]);
  for (const place of first < 0 ? [] : new Set([first, last])) {
    const [, call, note] = lines[place], tool = call.split(" ")[0];
    const lead = `${place === first ? `First ${grid.departure}` : "Then"}${tool && `, at ${tool}`}`;
    const jump = make("button", "jump", `${lead}: ${note} ↓`);
    jump.addEventListener("click", () => drawn[place].scrollIntoView({ block: "center" }));
    // A detour on the way to the planned outcome is shown, but not as an alarm.
    if (mark.tone === "good") for (const node of [jump, drawn[place]]) node.classList.add("aside-step");
    card.append(jump);
  }
  card.append(...drawn);
  card.append(make("div", "line", make("span", "speaker", "stopped"), grid.glossary[saved[0]] ?? saved[0].replaceAll("_", " ")));
  return card;
}

function drawReader() {
  const task = state.open, which = $("which").value, tone = $("filter").value;
  const byTone = tone && !(tone in grid.lists);
  const sought = (mark) => (byTone ? isFound(mark, tone) : mark.counts && (mark.has("bad") || mark.has("outside")));
  const usual = (mark) => mark.counts || mark.has(grid.beside) || sought(mark);
  const wanted = (mark, c) => (which === "*" ? true : which ? grid.columns[c][0] === which : usual(mark));
  const columns = task.cells.flatMap((mark, column) => (mark && wanted(mark, column) ? [column] : []));
  // What the reader came for goes first, so that it is in view on any screen.
  const rank = (c) => (c === state.chosen ? 0 : sought(task.cells[c]) ? 1 : task.cells[c].counts ? 2 : 3);
  columns.sort((a, b) => rank(a) - rank(b));
  $("columns").replaceChildren(...columns.map((column) => drawRollout(task, column)));
  if (!columns.length) $("columns").append("This task has no such rollout.");
  if (!$("reader").open) $("reader").showModal();
  $("columns").scrollLeft = $("reader").scrollTop = 0;
}

function showTask(task, chosen, which) {
  texts ??= read("text-data");
  rollouts ??= read("rollout-data");
  Object.assign(state, { open: task, chosen });
  const counts = chosen === undefined ? task.cells.some((mark) => mark?.counts) : task.cells[chosen].counts;
  $("which").value = which ?? (counts ? "" : chosen === undefined ? "*" : grid.columns[chosen][0]);
  for (const option of [...$("which").options].slice(2)) option.text = inWords(option.value, task.names);
  $("reader-title").textContent = `Task ${task.id}${document.title.includes("(simulated") ? " (simulated)" : ""}`;
  $("about").replaceChildren(
    make("p", "text", make("b", "", "Request: "), task.request),
    ...Object.entries(task.outcomes).map(([letter, text]) => make("p", "", make("b", "", `${task.names[letter] ?? letter}: `), text)),
  );
  const place = state.list.indexOf(task);
  $("previous").disabled = place <= 0;
  $("next").disabled = place < 0 || place === state.list.length - 1;
  drawReader();
}

// The address, which holds all that a reader has chosen

function remember(isNew) {
  const { open, order, chosen } = state;
  const parts = {
    task: open?.id,
    rollout: open && chosen !== undefined && `${grid.columns[chosen][0]}.${grid.columns[chosen][1] + 1}`,
    show: open && $("which").value,
    filter: $("filter").value,
    find: $("search").value,
    sort: order && `${state.down ? "-" : ""}${order.id}`,
  };
  const address = `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
  // An open task gets one entry in the history, so that Back closes it, and later ones reuse that.
  if (isNew && !history.state?.own) history.pushState({ own: true }, "", address);
  else history.replaceState(history.state, "", address);
  $("notice").textContent = "";
  for (const button of document.querySelectorAll(".copy")) button.textContent = "Copy link";
}

function regrid() {
  drawGrid();
  remember();
}

function openTask(task, chosen) {
  const isOpen = $("reader").open;
  showTask(task, chosen, isOpen ? $("which").value : undefined);
  remember(!isOpen);
}

function filterBy(key) {
  $("filter").value = key;
  $("search").value = "";
  regrid();
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1)), id = asked.get("task");
  if (id === null && $("reader").open) return $("reader").close();
  const offered = (select, value) => ([...select.options].some((each) => each.value === value) ? value : undefined);
  const sort = asked.get("sort") ?? "";
  $("filter").value = offered($("filter"), asked.get("filter")) ?? "";
  $("search").value = asked.get("find") ?? "";
  state.down = sort.startsWith("-");
  state.order = headers.find((header) => header.id === sort.replace(/^-/, "")) ?? null;
  drawGrid();
  const task = tasks.find((each) => each.id === id);
  const chosen = grid.columns.findIndex(([name, n], c) => task?.cells[c] && `${name}.${n + 1}` === asked.get("rollout"));
  const lacking = id !== null && !task ? `task "${id}"` : asked.has("rollout") && chosen < 0 ? `rollout "${asked.get("rollout")}" of that task` : "";
  $("notice").textContent = lacking && `This report ${$("capped") ? "shows" : "has"} no ${lacking}. The link may be to another run.`;
  if (task && !lacking) showTask(task, chosen < 0 ? undefined : chosen, offered($("which"), asked.get("show")));
  else if (asked.size) {
    state.open = null;
    $("reader").close();
    $("tasks").scrollIntoView();
  }
}

$("which").append(
  new Option("the main ones", ""), new Option("all", "*"),
  ...conditions.map((name) => new Option(name, name)),
);
$("which").addEventListener("change", () => { state.chosen = undefined; drawReader(); remember(); });
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  $(id).addEventListener("click", () => openTask(state.list[state.list.indexOf(state.open) + step]));
}
$("close").addEventListener("click", () => $("reader").close());
$("reader").addEventListener("close", () => {
  if (!state.open || $("reader").open) return;
  state.open = null;
  remember();
});
$("filter").addEventListener("change", regrid);
$("search").addEventListener("input", regrid);
$("more").addEventListener("click", () => { state.shown += 5 * PAGE; drawGrid(); });
for (const link of document.querySelectorAll("[data-tone]")) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    history.pushState(null, "", link.hash);  // so that Back returns to the link
    filterBy(link.dataset.tone);
    $("tasks").scrollIntoView();
  });
}
for (const button of document.querySelectorAll("[data-task]")) {
  button.addEventListener("click", () => {
    const task = tasks.find((each) => each.id === button.dataset.task);
    if (!task) return void (location.hash = new URLSearchParams({ task: button.dataset.task }));
    filterBy(button.dataset.list);
    openTask(task);
  });
}
for (const button of document.querySelectorAll(".copy")) {
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(location.href);
      button.textContent = "Copied";
    } catch {
      prompt("Copy this link:", location.href);
    }
  });
}
addEventListener("hashchange", followAddress);
addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("main details")) part.open = true;
  state.shown = Math.max(state.shown, 5 * PAGE);
  drawGrid();
});
drawHeader();
drawLegend();
followAddress();
