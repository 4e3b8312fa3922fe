// The frame of the dashboard: the name, the health, and the view that the address names.
import { overviewView } from "./overview.js";
import { poll } from "./poll.js";
import { subjectsView } from "./subjects.js";
import { tablesView } from "./tables.js";
import { traceView } from "./trace.js";
import { $, showHealth } from "./view.js";

const context = { refresh: () => refresh() };

/**
 * Each has a link and a section of its name in index.html. `paths()` gives what it needs, the
 * overview first, and `show` gets the answers.
 */
const VIEWS = {
  overview: overviewView(context),
  subjects: subjectsView(context),
  clients: tablesView("clients", context),
  streams: tablesView("streams", context),
  sessions: tablesView("sessions", context),
  trace: traceView(context),
};

/** A tab that nobody sees only keeps its title true. */
const UNSEEN = { paths: () => ["overview?view=none"], show() {} };

let view;

function chosenName() {
  const [name] = location.hash.slice(1).split("/");
  return Object.hasOwn(VIEWS, name) ? name : "overview";
}

function reveal() {
  const chosen = chosenName();
  for (const name in VIEWS) {
    $(`#${name}-view`).hidden = name !== chosen;
    $(`nav [href="#${name}"]`).ariaCurrent = name === chosen ? "page" : null;
  }
}

const refresh = poll({
  paths: () => (view = document.hidden ? UNSEEN : VIEWS[chosenName()]).paths(),
  show(overview, ...rest) {
    $("#name").textContent = overview.name;
    $("#about").textContent = overview.about;
    $('nav [href="#sessions"]').hidden = !overview.hasMqtt;
    showHealth(overview.level, overview.headline, overview.problems);
    view.show(overview, ...rest);
  },
  silence: "The relay does not answer",
  tokenHint: "Enter the relay's monitor.token.",
});

addEventListener("hashchange", () => {
  reveal();
  refresh();
});
reveal();
