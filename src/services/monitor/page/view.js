// The pieces that the pages are drawn from. Text goes into a page only as text nodes.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Changes only what differs, so that scrolling, focus and selected text outlast a refresh. */
export function update(parent, children) {
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
  children.forEach((next, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(next);
    else if (old.isEqualNode(next)) return;
    else if (old.nodeName !== next.nodeName || old instanceof Text) old.replaceWith(next);
    else {
      copyAttributes(next, old);
      update(old, [...next.childNodes]);
    }
  });
}

function copyAttributes(from, to) {
  for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
  for (const { name, value } of from.attributes) {
    if (to.getAttribute(name) === value) continue;
    // The page's policy forbids a style that is set as an attribute.
    if (name === "style") to.style.cssText = value;
    else to.setAttribute(name, value);
  }
}

export function figure({ label, value, detail, level = "ok" }) {
  const parts = [element("h2", "", label), element("strong", "", value), element("p", "", detail)];
  return element("section", `card figure ${level}`, ...parts);
}

export function card(title, note, ...body) {
  const heading = element("div", "title", element("h2", "", title), element("p", "", note ?? ""));
  const section = element("section", "card", heading, ...body);
  section.setAttribute("aria-label", title);
  return section;
}

/** A button at the end is not disabled, which would take the keyboard's focus away. */
function pager(title, { at, count }) {
  const button = (label, page) => {
    const value = Math.min(Math.max(page, 0), count - 1), ariaDisabled = value === at;
    return Object.assign(element("button", "", label), { name: title, value, ariaDisabled });
  };
  const place = element("p", "", `Page ${at + 1} of ${count}`);
  return element("div", "pager", button("Previous", at - 1), place, button("Next", at + 1));
}

export function table({ title, note, words, numbers, rows, pages }) {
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
  const whole = element("table", "", head, element("tbody", "", ...body));
  return card(title, note, whole, ...pages ? [pager(title, pages)] : []);
}

export function showHealth(level, headline, problems) {
  $("#health").className = level;
  update($("#headline"), [new Text(headline)]);
  update($("#problems"), problems.map(({ text }) => element("li", "", text)));
  document.title = `${level === "ok" ? "" : `${headline} · `}${$("#name").textContent}`;
}
