// The first view: the figures, the plots, the link, the logs and the counters.
import { drawTraffic } from "./charts.js";
import { $, card, element, figure, table, update } from "./view.js";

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

export function overviewView({ refresh }) {
  let range = "5m";
  $("#ranges").addEventListener("click", ({ target }) => {
    if (!target.value) return;
    range = target.value;
    for (const button of $("#ranges").children) button.ariaPressed = String(button === target);
    refresh();
  });
  return {
    paths: () => ["overview?view=overview", `history?range=${range}`],
    show({ figures, tables, drops, forwards }, history) {
      update($("#figures"), figures.map(figure));
      update($("#overview-view .tables"), [...tables.map(table), counters(drops)]);
      drawTraffic($("#charts"), history, forwards);
    },
  };
}
