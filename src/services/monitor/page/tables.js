// A view that is a search field and some tables, which the relay searches and pages.
import { $, element, table, update } from "./view.js";

export function tablesView(name, { refresh }) {
  const search = $(`#${name}-view input`), tables = $(`#${name}-view .tables`);
  /** By the tables' titles. */
  let pages = {};
  search.addEventListener("input", () => {
    pages = {};
    refresh();
  });
  tables.addEventListener("click", ({ target }) => {
    if (!target.matches(".pager button")) return;
    pages[target.name] = target.value;
    refresh();
  });
  return {
    paths:
      () => [`overview?${new URLSearchParams({ view: name, search: search.value, ...pages })}`],
    show(overview) {
      const none = element("p", "card", search.value ? "Nothing is found" : tables.dataset.none);
      update(tables, overview.tables.length > 0 ? overview.tables.map(table) : [none]);
    },
  };
}
