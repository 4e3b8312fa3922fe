// The chosen subject: how it is heard and, if the relay may show them, its messages and numbers.
import { clock, drawLines } from "./charts.js";
import { $, element, update } from "./view.js";

function sourceButton({ key, label }, chosen) {
  return Object.assign(element("button", "", label), { value: key, ariaPressed: key === chosen });
}

function liveItem({ time, text, size }) {
  const about = element("small", "", `${clock(time / 1000, true)} · ${size}`);
  return element("li", "", about, element("pre", "", text));
}

function showPayloads({ last, live, plots: { sources, source, note, lines } }) {
  const none = element("p", "", "None is at hand. The next message will show here.");
  update($("#last-value"), [last ? element("pre", "", last.text || "(empty)") : none]);
  update($("#sources"), sources.map((each) => sourceButton(each, source)));
  $("#sources").hidden = sources.length < 2;
  update($("#plot-note"), [new Text(note)]);
  drawLines($("#lines"), lines);
  const waiting = element("li", "", element("p", "", "Waiting for the next message"));
  update($("#live"), live.length > 0 ? live.map(liveItem) : [waiting]);
}

export function subjectPanel({ refresh }) {
  const panel = $("#subject");
  let key, source, isNew = false;
  $("#sources").addEventListener("click", ({ target }) => {
    if (!target.value) return;
    source = target.value;
    refresh();
  });
  return {
    paths(chosen) {
      if (chosen !== key) [key, source, isNew] = [chosen, "", true];
      return key ? [`subject?${new URLSearchParams({ key, source })}`] : [];
    },
    show(subject) {
      panel.hidden = !subject;
      if (!subject) return;
      const { name, isSilent, facts, payloads } = subject;
      const mark = isSilent ? [element("mark", "", "silent")] : [];
      update($("#subject-name"), [element("bdi", "", name), ...mark]);
      const fact = ([label, value]) =>
        element("div", "", element("dt", "", label), element("dd", "", value));
      update($("#facts"), facts.map(fact));
      $("#payloads").hidden = !payloads;
      $("#no-payloads").hidden = Boolean(payloads);
      if (payloads) showPayloads(payloads);
      // On a phone it lies above the tree, and so perhaps off the screen.
      if (isNew && panel.getBoundingClientRect().top < 0) panel.scrollIntoView();
      isNew = false;
    },
  };
}
