import { createLogger } from "../../src/relay/logger.ts";
import { assert, assertEquals, assertMatch, assertNotMatch } from "../support/assert.ts";
import { skerry, started } from "../support/processes.ts";
import { RawClient } from "../support/raw_client.ts";

const FORGERY =
  'x"\r\n2026-01-01T00:00:00.000Z ERROR Forged\n"}\n{"message":"Forged"}\u2028\x85\x1b[2J%c\\';

/** Standard error of a relay that met a client with that name, and then a broken line from it. */
async function linesAfterForgery(flags) {
  await using relay = skerry(["serve", "-a", "127.0.0.1", "-p", "0", ...flags]);
  const [, port] = await started(relay, /nats:\/\/127\.0\.0\.1:(\d+)/);
  // The raw client sends one byte for each character.
  const name = JSON.stringify(FORGERY).replace("\u2028", "\\u2028").replace("\x85", "\\u0085");
  using client = await RawClient.open(Number(port));
  await client.exchange(`CONNECT {"name":${name}}\r\nFORGED\x1b[2J\r\n`);
  await relay.logged(/broke the protocol/);
  await relay.stop();
  assertEquals(relay.stdout, "");
  const lines = relay.stderr.trimEnd().split("\n");
  for (const line of lines) assertNotMatch(line, /[\p{Cc}\u2028]/u);
  return lines;
}

Deno.test("A client's text cannot forge a line of the text log", async () => {
  const lines = await linesAfterForgery([]);
  for (const line of lines) {
    assertMatch(line, /^\S+Z (INFO|WARN) [^"=]+( \w+=(\d+|"([^"\\]|\\.)*"))*$/);
  }
  const names = lines.flatMap((line) => / name=("(?:[^"\\]|\\.)*")/.exec(line)?.[1] ?? []);
  assertEquals(names.map((name) => JSON.parse(name)), [FORGERY]);
});

Deno.test("A client's text cannot forge a line of the JSON log", async () => {
  const entries = (await linesAfterForgery(["--log-format", "json"])).map((line) =>
    JSON.parse(line)
  );
  assert(entries.every(({ time, message }) => Date.parse(time) && message !== "Forged"));
  assertEquals(entries.filter(({ name }) => name).map(({ level, name }) => [level, name]), [[
    "warn",
    FORGERY,
  ]]);
});

Deno.test("The log leaves out lower levels, cuts long text and limits repeats", async () => {
  const entries = [], write = (line) => entries.push(JSON.parse(line));
  const logger = createLogger({ level: "warn", format: "json", write });
  logger.info("Quiet");
  for (let i = 0; i < 100; i++) logger.warn("Again", { text: "a".repeat(9999) });
  logger.error("Other");
  await Promise.resolve();
  assertEquals(entries.map(({ message }) => message), [...Array(20).fill("Again"), "Other"]);
  assertEquals(entries[0].text, `${"a".repeat(500)}…`);
});
