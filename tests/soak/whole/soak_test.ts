import { assert, assertEquals, assertMatch } from "../../support/assert.ts";
import { HAS_NATS_SERVER } from "../../support/nats_server.ts";
import { Ledger, textOf } from "../ledger.ts";
import { FAKETIME } from "./box.ts";
import { FAULTS } from "./faults.ts";
import { Account, Flow, isLatest, KEYS } from "./model.ts";
import { soakSite } from "./soak.ts";

Deno.test({
  name:
    "A whole site in 160 MiB keeps its promises through faults (needs nats-server and faketime)",
  ignore: !(HAS_NATS_SERVER && FAKETIME) && !Deno.env.get("CI"),
}, async () => {
  // A suite that is interrupted must leave nothing mounted.
  const { counts } = await soakSite({ seconds: 1, seed: 1, mayMount: false, faults: FAULTS });
  const readers = [
    ...["events of a log", "events of a mirror", "event streams resumed", "readings in summaries"],
    ...["consumed from a log", "consumed from a work queue", "stored at the hub"],
    ...["values of bucket", "values of retained", "values of a mirrored bucket"],
    ...["tele.qos1", "tele.qos2", "chat.qos2", "cmd.all"].map((s) => `${s} heard by a session`),
  ];
  for (const what of [...readers, ...Object.keys(FAULTS), "link faults"]) {
    assert(counts[what] > 0, `No ${what} in the soak`);
  }
});

function flowOf(count) {
  const flow = new Flow("a");
  flow.pending(count);
  flow.confirm();
  return flow;
}

Deno.test("The model notices a loss, a duplicate, disorder and an invention", () => {
  const verdict = (numbers, flow = flowOf(3)) => {
    const ledger = new Ledger(), account = new Account(ledger, "a test", [flow]);
    for (const number of numbers) account.read("a", textOf(number));
    return ledger.failure?.message ?? account.owed(({ acknowledged }) => acknowledged);
  };
  assertEquals(verdict([0, 1, 2]), undefined);
  assertEquals(verdict([0, 2]), "a test: message 1 of a");
  assertMatch(verdict([0, 1, 1, 2]), /duplicate/);
  assertMatch(verdict([1, 0, 2]), /Disorder/);
  assertMatch(verdict([0, 1, 2, 3]), /invention/);

  const restored = flowOf(3);
  restored.rewind(2);
  assertEquals(verdict([0, 1], restored), undefined);
  assertEquals(verdict([0], restored), "a test: message 1 of a");
  assertMatch(verdict([0, 1, 2, 2], restored), /duplicate/);
});

Deno.test("The model notices a value that is lost or old, unless a restore explains it", () => {
  const next = 3 * KEYS, flow = flowOf(next);
  const verdicts = () =>
    [textOf(2 * KEYS), textOf(KEYS), textOf(0), undefined].map((t) => isLatest(flow, next, t));
  assertEquals(verdicts(), [true, false, false, false]);
  flow.rewind(2 * KEYS);
  assertEquals(verdicts(), [true, true, false, false]);
});
