// The tree of subjects. The address names the chosen one, so a link or a reload leads back to it.
import { subjectPanel } from "./subject.js";
import { $, element, update } from "./view.js";

/** The open branches go into each request, whose length the relay limits. */
const MAX_OPEN_LENGTH = 8000;

/** A subject as the relay lists them: short wire text that is neither reserved nor a filter. */
const KEY = /^(?![_$])(?!.*(^|\.)[*>]?(\.|$))[^ \t\r\n\u0100-\uffff]{1,512}$/;

function chosenKey() {
  const key = new URLSearchParams(location.hash.replace(/^#subjects\/?/, "")).get("key");
  return KEY.test(key ?? "") ? key : undefined;
}

function rowOf({ key, kind, depth, label, isOpen, detail, rate, heard, silence }, chosen) {
  const name = element("span", "name", element("bdi", "", label));
  if (detail) name.append(element("small", "", detail));
  if (silence) name.append(element("mark", "", silence));
  name.style.setProperty("--depth", depth);
  const figures = [rate, heard].map((text) => element("span", "number", text ?? ""));
  const row = element("div", kind, name, ...figures);
  row.classList.toggle("silent", kind === "subject" && silence !== undefined);
  Object.assign(row.dataset, { key, kind });
  return Object.assign(row, {
    role: "treeitem",
    ariaLevel: depth + 1,
    ariaExpanded: isOpen ?? null,
    ariaSelected: kind === "subject" && key === chosen,
  });
}

export function subjectsView({ refresh }) {
  const tree = $("#tree"), search = $("#subject-search"), silentOnly = $("#silent-only");
  const panel = subjectPanel({ refresh });
  /** A key that comes again asks for more of its branch. */
  let open = [];
  /** The row that the Tab key leads to. */
  let current;

  const isCurrent = ({ dataset }) => dataset.key === current?.key && dataset.kind === current.kind;

  function activate({ dataset: { key, kind }, ariaExpanded }) {
    if (kind === "subject") return location.hash = `subjects/${new URLSearchParams({ key })}`;
    if (ariaExpanded === "true") open = open.filter((each) => !each.startsWith(key));
    else open.push(key);
    while (encodeURIComponent(open.join("&open=")).length > MAX_OPEN_LENGTH) open.shift();
    refresh();
  }

  function parentOf(row) {
    const before = [...tree.children].slice(0, [...tree.children].indexOf(row));
    return before.findLast(({ ariaLevel }) => +ariaLevel < +row.ariaLevel);
  }

  const KEYS = {
    ArrowDown: (row) => row.nextElementSibling?.focus(),
    ArrowUp: (row) => row.previousElementSibling?.focus(),
    ArrowRight: (row) => row.ariaExpanded === "false" ? activate(row) : KEYS.ArrowDown(row),
    ArrowLeft: (row) => row.ariaExpanded === "true" ? activate(row) : parentOf(row)?.focus(),
    Home: () => tree.firstElementChild.focus(),
    End: () => tree.lastElementChild.focus(),
    Enter: activate,
    " ": activate,
  };

  tree.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(KEYS, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    KEYS[event.key](event.target);
  });
  tree.addEventListener("click", ({ target }) => {
    const row = target.closest("[role=treeitem]");
    if (row) activate(row);
  });
  tree.addEventListener("focusin", ({ target }) => {
    current = { ...target.dataset };
    for (const row of tree.children) row.tabIndex = row === target ? 0 : -1;
  });
  for (const field of [search, silentOnly]) field.addEventListener("input", refresh);

  function showTree({ note, rows }) {
    const hadFocus = tree.contains(document.activeElement), chosen = chosenKey();
    const items = rows.map((row) => rowOf(row, chosen));
    const at = Math.max(0, items.findIndex(isCurrent));
    items.forEach((item, i) => item.tabIndex = i === at ? 0 : -1);
    update(tree, items);
    // Rows move when a subject falls silent, and the keyboard must stay with its own.
    if (hadFocus) tree.children[at]?.focus({ preventScroll: true });
    update($("#subjects-note"), [new Text(note)]);
    $("#no-subjects").hidden = rows.length > 0;
  }

  return {
    paths() {
      const query = new URLSearchParams({ search: search.value, silent: silentOnly.checked });
      for (const key of open) query.append("open", key);
      return ["overview?view=none", `subjects?${query}`, ...panel.paths(chosenKey())];
    },
    show(_overview, tree, subject) {
      showTree(tree);
      panel.show(subject);
    },
  };
}
