import { News } from "../../../src/services/status/news.ts";
import { assertEquals } from "../../support/assert.ts";

const MINUTE = 60_000;
const OK = { health: "ok", problems: [] };
const having = (level, text) => ({ health: level, problems: [{ level, text }] });

function teller() {
  const news = new News();
  news.told(OK);
  return (status, at) => news.admits(status, at) && (news.told(status), true);
}

Deno.test("A problem is news once, however its counts and spans change", () => {
  const tell = teller();
  const texts = ["(1 in all, 2s ago)", "(1,200 in all, 1m 0s ago)", "(7 in all, 2h 15m ago)"];
  const told = texts.map((text, i) => tell(having("warning", `Refused ${text}`), i * MINUTE));
  assertEquals(told, [true, false, false]);
  assertEquals(tell(having("warning", "Cut off (1 in all, 2s ago)"), 4 * MINUTE), true);
});

Deno.test("A warning that flaps for a day is told every ten minutes, and delays no error", () => {
  const tell = teller();
  let told = 0;
  for (let minute = 0; minute < 1440; minute++) {
    told += Number(tell(minute % 2 ? OK : having("warning", "Refused"), minute * MINUTE));
  }
  assertEquals(told, 148);
  assertEquals(tell(having("error", "The disk is full"), 1439 * MINUTE), true);
});

Deno.test("A change that had to wait is told when its turn comes", () => {
  const tell = teller();
  for (let i = 0; i < 5; i++) tell(i % 2 ? OK : having("error", "The disk is full"), 0);
  assertEquals([tell(OK, 9 * MINUTE), tell(OK, 10 * MINUTE)], [false, true]);
});
