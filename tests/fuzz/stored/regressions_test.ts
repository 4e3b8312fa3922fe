// Inputs on which the fuzzers of stored formats once failed.
import { bytesOf } from "../../core/message/batch/envelopes.ts";
import { assert, assertEquals } from "../../support/assert.ts";
import { readSmallFile } from "./checked_json.ts";
import { journalOf, written } from "./journal.ts";
import { mqttRestoreTarget } from "./mqtt_restore.ts";

const JOURNAL = await written([{ first: 1 }, { first: 2 }]);

Deno.test("A journal that is cut before the end of its first entry is reported and written anew", async () => {
  for (let size = 0; size <= JOURNAL.indexOf("}\n") + 1; size++) {
    const { journal, file } = journalOf(JOURNAL.slice(0, size));
    assertEquals([await journal.read(), file.reports.length], [[], 1]);
    assert(journal.isDueForReplacing);
  }
});

Deno.test("A damaged line feed after a journal's title does not skip the first entry", async () => {
  const { journal, file } = journalOf(JOURNAL.replace("\n", "\0"));
  assertEquals([await journal.read(), file.reports.length], [[], 1]);
});

Deno.test("A journal's line with nothing but the checksum of nothing is damage", async () => {
  const { journal } = journalOf(`${JOURNAL}0 \n`);
  assertEquals(await journal.read(), [{ first: 1 }, { first: 2 }]);
});

Deno.test("A small file with nothing but the checksum of nothing is damaged", async () => {
  assertEquals(await readSmallFile(bytesOf("skerry-log 1 0\n")), undefined);
});

Deno.test("An MQTT session's queue goes on past the messages of a damaged record", async () => {
  const steps = [["owe", 1, false], ["owe", 1, true], ["owe", 1, false], ["ack", 0, false]];
  await mqttRestoreTarget.check(JSON.stringify(steps));
});
