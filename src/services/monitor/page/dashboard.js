// Draws what /overview and /history say.
import { drawCharts } from "./charts.js";
import { poll } from "./poll.js";
import { $, card, element, figure, showHealth, table, update } from "./view.js";

let range = "5m";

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

function show(overview, history) {
  $("#name").textContent = overview.name;
  $("#about").textContent = overview.about;
  showHealth(overview.level, overview.headline, overview.problems);
  update($("#figures"), overview.figures.map(figure));
  update($("#tables"), [...overview.tables.map(table), counters(overview.drops)]);
  drawCharts($("#charts"), history, overview.forwards);
}

const refresh = poll({
  paths: () => ["overview", `history?range=${range}`],
  show,
  silence: "The relay does not answer",
  tokenHint: "Enter the relay's monitor.token.",
});

$("#ranges").addEventListener("click", ({ target }) => {
  if (!target.value) return;
  range = target.value;
  for (const button of $("#ranges").children) button.ariaPressed = String(button === target);
  refresh();
});
