// Subject transforms came after the nats-server that the tests run, so the stream is scripted.
import { matches } from "../../../../src/core/message/subject.ts";
import { Doubt } from "../../../../src/services/uplink/forward/doubt.ts";
import { readBack } from "../../../../src/services/uplink/forward/read_back.ts";
import { assertEquals } from "../../../support/assert.ts";

/** Answers for a stream that holds `stored`: pairs of a subject and an id. */
function hubWith(config, stored) {
  const state = { first_seq: 1, last_seq: stored.length };
  const answer = (endpoint, query) => {
    if (endpoint === "STREAM.INFO.S") return { created: "then", config, state };
    const at = stored.findIndex(([subject], i) =>
      i + 1 >= query.seq && matches(query.next_by_subj, subject)
    );
    if (at < 0) return { error: { err_code: 10037 } };
    const hdrs = btoa(`NATS/1.0\r\nNats-Msg-Id: ${stored[at][1]}\r\n\r\n`);
    return { message: { seq: at + 1, hdrs } };
  };
  return { request: (endpoint, query) => Promise.resolve(answer(endpoint, query)) };
}

Deno.test("The read-back finds messages that the stream has stored under other subjects", async () => {
  const hub = hubWith(
    { subjects: ["sensor.>"], subject_transform: { src: "sensor.>", dest: "site.>" } },
    [["site.a", "shop:e1:1"], ["site.a", "other:e2:3"], ["site.b", "shop:e1:2"]],
  );
  const doubt = new Doubt(() => "e1");
  ["sensor.a", "sensor.b", "sensor.a"].forEach((subject, i) =>
    doubt.add({ subject, offset: i + 1 })
  );
  assertEquals(await readBack(hub, "S", { created: "then", seq: 0 }, doubt), true);
  assertEquals([1, 2, 3].map((offset) => doubt.isFound(offset)), [true, true, false]);
});
