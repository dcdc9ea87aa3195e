"use strict";
// Text from tasks and models only ever reaches the page as text nodes.
const $ = (id) => document.getElementById(id);
const read = (id) => JSON.parse($(id).textContent);
const grid = read("grid-data");
const marks = grid.marks.map(([tone, sign, caption, counts, , tags]) => (
  { tone, sign, caption, counts, has: (key) => key === tone || tags.includes(key) }
));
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
  const tally = (tone) => cells.filter((mark) => mark?.counts && mark.has(tone)).length;
  const words = `${task.id} ${task.group} ${task.request}`.toLowerCase();
  return { ...task, number, cells, tally, words };
});
const headline = grid.columns.map((_, column) => tasks.some((task) => task.cells[column]?.counts));
const conditions = [...new Set(grid.columns.map(([name]) => name))];
const columnsOf = (name) => grid.columns.flatMap(([each], column) => (each === name ? [column] : []));
const state = { order: null, down: false, shown: PAGE, list: tasks, open: null };

// The grid

const facts = [["group", "pair"], ["preference", "prefers"]].filter(([key]) => tasks.some((t) => t[key]));
const WEIGHT = { bad: 1000, outside: 1000, flawed: 100, unscored: 10, invalid: 1 };
const headers = [
  { title: "task", key: (task) => task.id },
  ...facts.map(([key, title]) => ({ title, key: (task) => task[key], fact: true })),
  { title: grid.tones.bad, key: (task) => task.tally("bad"), down: true, fact: true },
  ...conditions.map((title) => {
    const columns = columnsOf(title);
    const key = (task) => columns.reduce((sum, c) => sum + (WEIGHT[task.cells[c]?.tone] ?? 0), 0);
    return { title, key, down: true, span: columns.length, aside: !headline[columns[0]] };
  }),
];

function drawHeader() {
  const row = make("tr");
  for (const header of headers) {
    const button = make("button", "", header.title);
    header.cell = make("th", header.aside ? "aside" : header.fact ? "fact" : "", button);
    Object.assign(header.cell, { scope: "col", colSpan: header.span ?? 1, title: grid.glossary[header.title] ?? "" });
    button.addEventListener("click", () => {
      state.down = state.order === header ? !state.down : Boolean(header.down);
      state.order = header;
      drawGrid();
    });
    row.append(header.cell);
  }
  $("grid").tHead.append(row);
  $("grid").classList.toggle("wide", grid.columns.length > 16);
}

function drawRow(task) {
  const name = make("th", "", make("button", "", task.id));
  name.scope = "row";
  const row = make("tr", "", name, ...facts.map(([key]) => make("td", "fact", task[key])));
  row.append(make("td", "fact", String(task.tally("bad"))));
  task.cells.forEach((mark, column) => {
    const cell = make("td", `${mark?.tone ?? ""} ${headline[column] ? "" : "aside"}`, mark?.sign ?? "");
    if (mark) {
      cell.title = `${columnName(column)}: ${mark.caption}`;
      cell.dataset.column = column;
    }
    row.append(cell);
  });
  row.addEventListener("click", (event) => openTask(task, event.target.dataset.column));
  return row;
}

function drawGrid() {
  const tone = $("filter").value, words = $("search").value.trim().toLowerCase();
  state.list = tasks.filter((task) => (!tone || task.tally(tone)) && task.words.includes(words));
  const { order } = state, natural = new Intl.Collator("en", { numeric: true }).compare;
  if (order) {
    const keys = new Map(state.list.map((task) => [task, String(order.key(task))]));
    state.list.sort((a, b) => (state.down ? -1 : 1) * natural(keys.get(a), keys.get(b)));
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
    $("legend").append(make("span", "", make("b", tone, example.sign || "\u00a0"), words));
  }
  for (const [key, words] of Object.entries({ ...grid.tones, ...grid.tags })) {
    if (key !== "plain" && marks.some((mark) => mark.has(key) && mark.counts)) {
      $("filter").append(new Option(`with a rollout that: ${words}`, key));
    }
  }
  $("legend").append(grid.legend);
}

// One task's rollouts

let texts, rollouts;  // parsed when first needed, so that a large page opens at once
const columnName = (column) => `${grid.columns[column][0]} #${grid.columns[column][1] + 1}`;

function drawLine([speaker, text, note], first) {
  const line = make("div", `line ${speaker === "seeded" ? "seeded" : ""} ${note ? "departure" : ""}`);
  if (note) line.append(make("b", "note", `${first ? "First departure" : "Departure"}: ${note}`));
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
  const card = make("article", "", make("h3", mark.tone, `${columnName(column)}: ${mark.caption}`));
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
    const lead = `${place === first ? "First departure" : "Then"}${tool && `, at ${tool}`}`;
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

function drawReader(chosen) {
  const task = state.open, which = $("which").value, tone = $("filter").value;
  const sought = (mark) => (tone ? mark.has(tone) : mark.has("bad") || mark.has("outside"));
  const wanted = (c) => (which === "*" ? true : which ? grid.columns[c][0] === which : headline[c]);
  const columns = task.cells.flatMap((mark, column) => (mark && wanted(column) ? [column] : []));
  // What the reader came for goes first, so that it is in view on any screen.
  const rank = (column) => (column === chosen ? 0 : sought(task.cells[column]) ? 1 : 2);
  columns.sort((a, b) => rank(a) - rank(b));
  $("columns").replaceChildren(...columns.map((column) => drawRollout(task, column)));
  $("columns").scrollLeft = 0;
  if (!columns.length) $("columns").append("This task has no such rollout.");
}

function openTask(task, column) {
  texts ??= read("text-data");
  rollouts ??= read("rollout-data");
  state.open = task;
  const chosen = column === undefined ? undefined : Number(column);
  if (!$("reader").open) {
    const usual = headline.includes(true) ? "" : "*";
    $("which").value = chosen === undefined || headline[chosen] ? usual : grid.columns[chosen][0];
  }
  $("reader-title").textContent = `Task ${task.id}${document.title.includes("(simulated") ? " (simulated)" : ""}`;
  $("about").replaceChildren(
    make("p", "text", make("b", "", "Request: "), task.request),
    ...Object.entries(task.outcomes).map(([name, text]) => make("p", "", make("b", "", `${name}: `), text)),
  );
  const place = state.list.indexOf(task);
  $("previous").disabled = place <= 0;
  $("next").disabled = place < 0 || place === state.list.length - 1;
  drawReader(chosen);
  if (!$("reader").open) $("reader").showModal();
  history.replaceState(null, "", `#task=${encodeURIComponent(task.id)}`);
}

function openById(id) {
  const task = tasks.find((each) => each.id === id);
  if (task) openTask(task);
}

function followAddress() {
  openById(new URLSearchParams(location.hash.slice(1)).get("task"));
}

$("which").append(
  new Option("those behind the headline", ""), new Option("all", "*"),
  ...conditions.map((name) => new Option(name, name)),
);
$("which").addEventListener("change", () => drawReader());
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  $(id).addEventListener("click", () => openTask(state.list[state.list.indexOf(state.open) + step]));
}
$("close").addEventListener("click", () => $("reader").close());
$("reader").addEventListener("close", () => history.replaceState(null, "", "#tasks"));
$("filter").addEventListener("change", drawGrid);
$("search").addEventListener("input", drawGrid);
$("more").addEventListener("click", () => { state.shown += 5 * PAGE; drawGrid(); });
for (const link of document.querySelectorAll("[data-tone]")) {
  link.addEventListener("click", () => {
    $("filter").value = link.dataset.tone;
    $("search").value = "";
    drawGrid();
  });
}
for (const button of document.querySelectorAll("[data-task]")) {
  button.addEventListener("click", () => openById(button.dataset.task));
}
addEventListener("hashchange", followAddress);
addEventListener("beforeprint", () => {
  for (const part of document.querySelectorAll("main details")) part.open = true;
  state.shown = Math.max(state.shown, 5 * PAGE);
  drawGrid();
});
drawHeader();
drawLegend();
drawGrid();
followAddress();
