// The pieces that the pages are drawn from. Text goes into a page only as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Changes only what differs, so that scrolling and selected text outlast a refresh. */
export function update(parent, children) {
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  children.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.cloneNode().isEqualNode(next.cloneNode())) update(old, [...next.childNodes]);
    else old.replaceWith(next);
  });
}

export function figure({ label, value, detail, level = "ok" }) {
  const parts = [element("h2", "", label), element("strong", "", value), element("p", "", detail)];
  return element("section", `card figure ${level}`, ...parts);
}

export function card(title, note, body) {
  const heading = element("div", "title", element("h2", "", title), element("p", "", note ?? ""));
  const section = element("section", "card", heading, body);
  section.setAttribute("aria-label", title);
  return section;
}

export function table({ title, note, words, numbers, rows }) {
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

export function showHealth(level, headline, problems) {
  $("#health").className = level;
  update($("#headline"), [new Text(headline)]);
  update($("#problems"), problems.map(({ text }) => element("li", "", text)));
  document.title = `${level === "ok" ? "" : `${headline} · `}${$("#name").textContent}`;
}
