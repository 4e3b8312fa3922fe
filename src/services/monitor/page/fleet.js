// The script of the fleet's page. It draws what /overview says, with the helpers beside it.
import { poll } from "./poll.js";
import { $, figure, showHealth, table, update } from "./view.js";

const refresh = poll({
  paths: () => [`overview?${new URLSearchParams({ search: $("#search").value })}`],
  show(overview) {
    $("#about").textContent = overview.about;
    $("main").classList.toggle("stale", overview.problems.length > 0);
    showHealth(overview.level, overview.headline, overview.problems);
    update($("#figures"), overview.figures.map(figure));
    update($("#tables"), [table(overview.table)]);
  },
  silence: "skerry fleet does not answer",
  tokenHint: "Enter the token that skerry fleet was started with.",
  // Each look may have every site asked, on metered links.
  pausesUnseen: true,
});

$("#search").addEventListener("input", refresh);
