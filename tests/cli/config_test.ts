import { RelayError } from "../../mod.ts";
import { withOptions } from "../../src/cli/config.ts";
import { checkOptions } from "../../src/relay/options/options.ts";
import { assertEquals, assertMatch, assertNotMatch, assertRejects } from "../support/assert.ts";
import { tempDir } from "../support/processes.ts";

/** The settings that a file gives. In an error, the file is called FILE. */
async function load(content, flags = {}) {
  await using dir = await tempDir();
  const file = `${dir.path}/relay.jsonc`;
  await Deno.writeFile(
    file,
    typeof content === "string" ? new TextEncoder().encode(content) : content,
  );
  return await withOptions(file, flags, async (options) => await checkOptions(options)).catch(
    (error) => {
      error.message = error.message.replace(file, "FILE");
      throw error;
    },
  );
}

const refusal = async (content, flags?) =>
  (await assertRejects(() => load(content, flags), RelayError)).message;

function environment(name, value) {
  Deno.env.set(name, value);
  return { [Symbol.dispose]: () => Deno.env.delete(name) };
}

const CLEAN = `{
  "port": 4300,
  "auth": { "users": [{ "user": "zoë", "password": "a // b" }] },
  "limits": { "maxPayload": "2MiB" }
}`;

Deno.test("A file reads the same with comments, a byte-order mark, CRLF or trailing commas", async () => {
  const clean = await load(CLEAN);
  assertEquals([clean.port, clean.limits.maxPayload], [4300, 2 << 20]);
  assertEquals(clean.auth, [{ user: "zoë", password: "a // b" }]);
  const edits = [
    (text) => `// A note\n${text.replace("4300,", "/* odd */ 4300, // and another")}`,
    (text) => text.replace(" }]", ", },]").replace('"2MiB" }', '"2MiB", },'),
    (text) => text.replace("{", '{ "$schema": "./config.schema.json",'),
    (text) => text.replaceAll("\n", "\r\n"),
    (text) => `\ufeff${text}`,
  ];
  for (const edit of edits) assertEquals(await load(edit(CLEAN)), clean);
  assertEquals(await load(edits.reduce((text, edit) => edit(text), CLEAN)), clean);
});

Deno.test("An error gives the file, line, key and remedy, whatever ends the lines", async () => {
  const cases = [
    ['{\n"name": "a",\n  "prot": 1\n}', /^FILE:3:3: Option prot: .*"port"/],
    ['{"limits": {\n"maxPayload": "big"}}', /^FILE:2:1: Option limits\.maxPayload: .*"64MiB"/],
    [
      '{"auth": {"users": [\n{"token": "a"},\n{"user": "b"}]}}',
      /^FILE:3:1: Option auth\.users\.1: /,
    ],
    ['{\n"tls": {\n"certFile": "a"}}', /^FILE:2:1: Option tls\.keyFile: it is required/],
    ['\n{"logs": {"a": {"subjects": ["a"]}}}', /^FILE:2:1: Option dataDir: .*--data/],
    ['{"port": 1,\n"port": 2}', /^FILE:2:1: Option port: it is given twice/],
    ['{\n"__proto__": {"port": 1}}', /^FILE:2:1: Option __proto__: it is unknown/],
    ['{\n"logging": "json"}', /^FILE:2:1: Option logging: give an object/],
    [
      '{"auth": {"users": [{"token": "a", "permissions": {\n"publish": []}}]}}',
      /^FILE:2:1: .*not a list/,
    ],
    ['{"port": 1\n"name": "a"}', /^FILE:2:1: .*comma/],
    ["{\nport: 1}", /^FILE:2:1: .*double quotes/],
    ['{"name":\n${SITE}}', /^FILE:2:1: .*double quotes/],
    ['{"dataDir":\n"C:\\data"}', /^FILE:2:1: .*backslash/],
    ['{"limits": {\n', /^FILE:2:1: .*closing }/],
    [`{"a":${"[".repeat(50)}${"]".repeat(50)}}`, /^FILE:1:\d+: .*nested/],
    ...["", "// Nothing yet", "[]", "null"].map((text) => [text, /^FILE:1:1: .*as an object/]),
  ];
  for (const [text, pattern] of cases) {
    assertMatch(await refusal(text), pattern);
    assertMatch(await refusal(`\ufeff${text.replaceAll("\n", "\r\n")}`), pattern);
  }
});

Deno.test("A file that is missing, too large or not UTF-8 is refused by name", async () => {
  const missing = () => withOptions("no-such.jsonc", {}, () => Promise.resolve());
  await assertRejects(missing, RelayError, "no-such.jsonc: it cannot be read");
  assertMatch(await refusal(`{}${" ".repeat(16 << 20)}`), /^FILE: .*16 MiB/);
  const units = [...CLEAN].map((char) => char.charCodeAt(0));
  assertMatch(
    await refusal(new Uint8Array(Uint16Array.of(0xfeff, ...units).buffer)),
    /^FILE: .*as UTF-8/,
  );
  assertMatch(await refusal(Uint8Array.from(units)), /^FILE:3:.*users\.0\.user: .*as UTF-8/);
});

Deno.test("${NAME} is replaced once, and whatever the secret holds stays text", async () => {
  const secret = '", "user": "x\\\n${HOME} $& $$';
  using _ = environment("SKERRY_TEST_SECRET", secret);
  const token = async (text) => (await load(`{"auth": {"token": "${text}"}}`)).auth[0].token;
  assertEquals(await token("${SKERRY_TEST_SECRET}"), secret);
  assertEquals(await token("<${SKERRY_TEST_SECRET}${SKERRY_TEST_SECRET}>"), `<${secret}${secret}>`);
  assertEquals(await token("$${SKERRY_TEST_SECRET} $HOME $$"), "${SKERRY_TEST_SECRET} $HOME $$");
  assertEquals((await load("{} // ${SKERRY_TEST_UNSET}")).port, 4222);
});

Deno.test("A variable that is missing, empty or misspelt is an error, not a password", async () => {
  using _ = environment("SKERRY_TEST_EMPTY", "");
  const cases = [
    ["${SKERRY_TEST_UNSET}", /set the environment variable SKERRY_TEST_UNSET/],
    ["a${SKERRY_TEST_EMPTY}", /set the environment variable SKERRY_TEST_EMPTY/],
    ...["${A", "${}", "${A:-b}", "${ A }"].map((text) => [text, /write \$\{NAME\}/]),
  ];
  for (const [text, pattern] of cases) {
    const message = await refusal(`{"auth": {\n"token": "${text}"}}`);
    assertMatch(message, /^FILE:2:10: Option auth\.token: /);
    assertMatch(message, pattern);
  }
});

Deno.test("An error quotes no secret from the file or the environment", async () => {
  using _ = environment("SKERRY_TEST_SECRET", "hunter2");
  const texts = ["hunter2", '"hunter2', '["hunter2"]', '"hunter2${"', '["${SKERRY_TEST_SECRET}"]'];
  for (const text of texts) {
    assertNotMatch(await refusal(`{"auth": {"token": ${text}}}`), /hunter2/);
  }
  assertMatch(
    await refusal('{"port": "${SKERRY_TEST_SECRET}"}'),
    /65535\. .* \$\{SKERRY_TEST_SECRET\}$/,
  );
});

Deno.test("Flags override the file key by key, but replace its auth whole", async () => {
  const file = JSON.stringify({
    port: 1,
    name: "file",
    dataDir: "data",
    auth: { users: [{ token: "a" }] },
    logs: { a: { subjects: ["a"], maxBytes: 5000 }, b: { subjects: ["b"] } },
    logging: { format: "json" },
  });
  const flags = {
    port: 2,
    name: undefined,
    auth: { token: "b" },
    logs: { a: { subjects: ["c"] } },
  };
  const { port, name, auth, logs, logging } = await load(file, flags);
  assertEquals([port, name, auth], [2, "file", [{ token: "b" }]]);
  assertEquals([logs.a.subjects, logs.a.maxBytes, logs.b.subjects], [["c"], 5000, ["b"]]);
  assertEquals(logging, { level: "info", format: "json" });
});

Deno.test("A wrong flag is not blamed on the file, nor the other way round", async () => {
  assertMatch(await refusal('{"name": "a"}', { name: "a b" }), /^Option name: /);
  assertMatch(await refusal('{"auth": {"token": "a"}}', { auth: { user: "a" } }), /^Option auth: /);
  const flags = { logging: { level: "warn" } };
  assertMatch(await refusal('{"logging": {"format": 1}}', flags), /^FILE:1:14: /);
  assertMatch(await refusal('{"logging": 1}', flags), /^FILE:1:2: /);
});
