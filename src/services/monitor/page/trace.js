// Where a message would go. The answer stays live, so that a mended rule shows at once.
import { $, element, table, update } from "./view.js";

const HINT = "Give a subject or an MQTT topic, to see where a message would go. None is published.";

export function traceView({ refresh }) {
  const form = $("#trace-view form");
  let question;
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    question = new URLSearchParams(new FormData(form));
    refresh();
  });
  return {
    paths: () => ["overview?view=none", ...question ? [`trace?${question}`] : []],
    show({ hasMqtt }, answer) {
      form.elements.as.hidden = !hasMqtt;
      const remark = element("p", "card", answer?.mistake ?? HINT);
      update($("#trace-view .tables"), [answer?.table ? table(answer.table) : remark]);
    },
  };
}
