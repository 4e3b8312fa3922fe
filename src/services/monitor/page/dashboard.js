// Draws what /overview and /history say. Text goes into the page only as text nodes.
import { drawCharts } from "./charts.js";

const REFRESH_MS = 2000, TIMEOUT_MS = 5000;

const $ = (selector) => document.querySelector(selector);

let range = "5m", timer, round = 0, lastAnswer;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Changes only what differs, so that scrolling and selected text outlast a refresh. */
function update(parent, children) {
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  children.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.cloneNode().isEqualNode(next.cloneNode())) update(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
}

function figure({ label, value, detail, level = "ok" }) {
  const parts = [element("h2", "", label), element("strong", "", value), element("p", "", detail)];
  return element("section", `card figure ${level}`, ...parts);
}

function card(title, note, body) {
  const heading = element("div", "title", element("h2", "", title), element("p", "", note ?? ""));
  const section = element("section", "card", heading, body);
  section.setAttribute("aria-label", title);
  return section;
}

function table({ title, note, words, numbers, rows }) {
  if (rows.length === 0) return card(title, note, element("p", "", "None"));
  const labels = [...words, ...numbers];
  const cells = (tag, texts) =>
    texts.map((text, i) => {
      const cell = element(tag, i < words.length ? "words" : "number", text);
      cell.dataset.label = labels[i];
      return cell;
    });
  const head = element("thead", "", element("tr", "", ...cells("th", labels)));
  const body = rows.map((row) => element("tr", row.level, ...cells("td", row.cells)));
  return card(title, note, element("table", "", head, element("tbody", "", ...body)));
}

/** Many short rows, which read better as one list for each part. */
function counters({ title, rows }) {
  const lists = [...Map.groupBy(rows, ({ cells }) => cells[0])].map(([part, rows]) => {
    const items = rows.map(({ cells: [, meaning, count, last], level, quiet }) => {
      const label = element("span", "", meaning, element("small", "", quiet ? "" : last));
      return element("li", quiet ? "quiet" : level, label, element("b", "", count));
    });
    return element("div", "", element("h3", "", part), element("ul", "", ...items));
  });
  return card(title, "Since the start", element("div", "counters", ...lists));
}

function showHealth(level, headline, problems) {
  $("#health").className = level;
  update($("#headline"), [new Text(headline)]);
  update($("#problems"), problems.map(({ text }) => element("li", "", text)));
  document.title = `${level === "ok" ? "" : `${headline} · `}${$("#name").textContent}`;
}

function show(overview, history) {
  $("#name").textContent = overview.name;
  $("#about").textContent = overview.about;
  $("main").hidden = false;
  showHealth(overview.level, overview.headline, overview.problems);
  update($("#figures"), overview.figures.map(figure));
  update($("#tables"), [...overview.tables.map(table), counters(overview.drops)]);
  drawCharts($("#charts"), history, overview.forwards);
}

function showFailure(error) {
  if (error.status === 401) {
    const text = sessionStorage.token ? "That token is wrong." : "Enter the relay's monitor.token.";
    return showHealth("warning", "A token is needed", [{ text }]);
  }
  const age = lastAnswer ? ` The figures below are from ${lastAnswer.toLocaleTimeString()}.` : "";
  showHealth("error", "The relay does not answer", [{ text: `${error.message}.${age}` }]);
}

async function get(path) {
  const headers = sessionStorage.token ? { authorization: `Bearer ${sessionStorage.token}` } : {};
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.ok) return response.json();
  throw Object.assign(new Error(`HTTP status ${response.status}`), { status: response.status });
}

async function refresh() {
  const thisRound = ++round;
  clearTimeout(timer);
  const answers = await Promise.all([get("overview"), get(`history?range=${range}`)])
    .catch((error) => error);
  if (thisRound !== round) return;
  const failed = answers instanceof Error;
  $("#login").hidden = answers.status !== 401;
  $("main").classList.toggle("stale", failed);
  if (answers.status !== 401) timer = setTimeout(refresh, REFRESH_MS);
  if (failed) return showFailure(answers);
  lastAnswer = new Date();
  show(...answers);
}

$("#ranges").addEventListener("click", ({ target }) => {
  if (!target.value) return;
  range = target.value;
  for (const button of $("#ranges").children) button.ariaPressed = String(button === target);
  refresh();
});

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.token = $("#token").value;
  refresh();
});

refresh();
