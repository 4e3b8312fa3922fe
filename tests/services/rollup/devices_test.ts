// Readings as devices write them, each beside its clean twin, through the public surface alone.
import { connect, startRelay } from "../../../mod.ts";
import { assertEquals, assertMatch } from "../../support/assert.ts";
import { serve, tempDir } from "../../support/processes.ts";
import { until } from "../../support/wait.ts";

const OWN = { windows: ["1m"], fields: ["v"], timeField: "ts" };
const T = Date.parse("2026-01-05T10:00:30Z");

const iso = (time) => new Date(time).toISOString();
const stamped = (times) => times.map((ts) => ({ ts, v: 1 }));
const windowsOf = ({ summaries }) => summaries.map(({ start, count }) => [start, count]);

/** Sends the bodies on one subject, or with `apart` each on its own, and stops the relay. */
async function run(rule, bodies, { apart = false, ...options } = {}) {
  const lines = [], summaries = [];
  await using relay = await startRelay({
    port: 0,
    rollups: [{ subjects: ["s.>"], windows: ["366d"], ...rule }],
    logging: { write: (line) => lines.push(line) },
    ...options,
  });
  await using client = await connect(relay.url, { reconnect: false });
  client.subscribe("rollup.>", (m) => summaries.push({ subject: m.subject, ...m.json() }));
  bodies.forEach((body, i) => {
    client.publish(`s.${apart ? i : 0}`, typeof body === "string" ? body : JSON.stringify(body));
  });
  await client.flush();
  const stats = relay.stats().rollups;
  await relay.close();
  await client.closed;
  return { summaries, stats, lines, values: summaries.map(({ last }) => last) };
}

/** The hundredth of a second that each stamp is read as, or undefined. */
async function timesOf(stamps, timeZone?) {
  const bodies = stamps.map((ts) => typeof ts === "bigint" ? `{"ts":${ts},"v":1}` : { ts, v: 1 });
  const { summaries } = await run({ ...OWN, windows: ["10ms"], timeZone }, bodies, { apart: true });
  return stamps.map((ts, i) => [ts, summaries.find((s) => s.subject.endsWith(`.s.${i}.v`))?.start]);
}

async function assertReadAs(time, stamps, timeZone?) {
  const expected = time === undefined ? undefined : iso(time);
  assertEquals(await timesOf(stamps, timeZone), stamps.map((ts) => [ts, expected]));
}

Deno.test("A key may hold a dot, at any depth and in timeField too", async () => {
  const fields = ["PM2.5", "PMS.PM2.5", "v1.2.l.0", "a.b.c"];
  const body = { "t.utc": T, "PM2.5": 7, PMS: { "PM2.5": 8 }, "v1.2": { l: [9] }, a: { b: 0 } };
  const { summaries, stats } = await run({ ...OWN, fields, timeField: "t.utc" }, [
    { ...body, "a.b": { c: 10 } },
  ]);
  assertEquals(
    summaries.map(({ subject, start, last }) => [subject, start, last]),
    fields.map((field, i) => [`rollup.1m.s.0.${field}`, iso(T - 30_000), 7 + i]),
  );
  assertEquals(stats.unreadable, 0);
});

Deno.test("Where a body has both spellings, the nested one wins", async () => {
  assertEquals((await run({ fields: ["a.b"] }, [{ "a.b": 1, a: { b: 2 } }])).values, [2]);
});

Deno.test("A time is read in each way that devices spell it", async () => {
  await assertReadAs(T, [
    ...["+01:00", "+0100", "+01", " +0100", " +0100 CET", "+01:00[Europe/Oslo]", " GMT+0100"]
      .map((zone) => `2026-01-05T11:00:30${zone}`),
    ...["Z", "z", " UTC", "UTC", " GMT", " +0000 UTC", "-00:00", "Z\r\n"]
      .map((zone) => `2026-01-05 10:00:30${zone}`),
    ...["20260105T100030Z", "20260105T063030-0330", "2026/01/05 10:00:30 UTC"],
    ...[1n, 1000n, 1_000_000n].flatMap((scale) => [BigInt(T) * scale, `${BigInt(T) * scale}`]),
    ...[T / 1000, `${T / 1000}`, "1.76760723e18"],
  ]);
  await assertReadAs(T + 250, ["2026-01-05T11:00:30,25+01", "20260105T100030.250000001Z"]);
  await assertReadAs(T + 10, [BigInt(T + 10) * 1_000_000n, `${T + 19}999999`, `${T + 19}999`]);
  await assertReadAs(T - 30_000, ["2026-01-05T11:00+01:00", "20260105T1000Z"]);
  await assertReadAs(Date.parse("2026-01-06"), ["2026-01-05T24:00:00Z"]);
});

Deno.test("A time that is impossible or ambiguous is unreadable", async () => {
  const stamps = ["2026-02-30T10:00:00", "2026-01-05T25:00Z", "2026-01-05T10:60Z", "2026-01-05"];
  stamps.push("2026-01-05T10:00+2400", "2026-01-05 10:00:30 CST", "05/01/2026 10:00:30");
  stamps.push("2026-01-05 10:00:30 PM", "0099-01-05T10:00:30Z", "2026-00-05T10:00Z");
  const { stats, lines } = await run(OWN, stamped(stamps));
  assertEquals([stats.unreadable, stats.readings], [stamps.length, 0]);
  assertMatch(lines[0], /field="ts" cause=".*year first/);
});

Deno.test("A time with no zone is in timeZone, and one with a zone is not", async () => {
  await assertReadAs(T, ["2026-01-05T11:00:30", "20260105T110030", iso(T)], "Europe/Oslo");
  await assertReadAs(T, ["2026-01-05 15:45:30"], "Asia/Kathmandu");
  await assertReadAs(Date.parse("2025-07-01T16:00Z"), ["2025-07-01 12:00"], "America/New_York");
});

Deno.test("Without timeZone, a time with no zone is in the machine's", async () => {
  await using dir = await tempDir();
  const file = `${dir.path}/relay.json`;
  await Deno.writeTextFile(file, JSON.stringify({ rollups: [{ subjects: ["s.>"], ...OWN }] }));
  for (const [TZ, hour] of [["Asia/Tokyo", 19], ["", 10]]) {
    await using relay = await serve(["--config", file], { env: { TZ } });
    await using client = await connect(relay.url);
    const starts = [];
    client.subscribe("rollup.>", (message) => starts.push(message.json().start));
    for (const body of stamped([`2026-01-05T${hour}:00:30`, `2026-01-05T${hour}:30:00`])) {
      client.publish("s.a", JSON.stringify(body));
    }
    assertEquals(await until(() => starts[0]), iso(T - 30_000));
  }
});

Deno.test("A series passes through the repeated and the skipped hour with no loss", async () => {
  const changes = [
    ["Europe/Oslo", "2025-10-26T01:00Z"],
    ["Europe/Oslo", "2025-03-30T01:00Z"],
    ["America/Santiago", "2025-04-06T03:00Z"],
    ["Australia/Lord_Howe", "2025-04-05T15:00Z"],
  ];
  for (const [timeZone, change] of changes) {
    const times = Array.from({ length: 36 }, (_, i) => Date.parse(change) + (i - 18) * 600_000);
    const local = times.map((time) =>
      Temporal.Instant.fromEpochMilliseconds(time).toZonedDateTimeISO(timeZone).toPlainDateTime()
    );
    const result = await run({ ...OWN, timeZone }, stamped(local));
    assertEquals(windowsOf(result), times.map((time) => [iso(time), 1]));
  }
});

Deno.test("Alone, an old repeated time is its first turn, and a skipped one is moved on", async () => {
  await assertReadAs(Date.parse("2025-10-26T02:30+02:00"), ["2025-10-26T02:30"], "Europe/Oslo");
  await assertReadAs(Date.parse("2025-03-30T03:30+02:00"), ["2025-03-30T02:30"], "Europe/Oslo");
});

Deno.test("NULs and line ends after a body, and a byte-order mark before it, are ignored", async () => {
  for (const [rule, body] of [[{}, "21.5"], [{}, '"2.15e1"'], [{ fields: ["t"] }, '{"t":21.5}']]) {
    const bodies = ["\0", "\0".repeat(40), "\r\n\0", "\0\r\n"]
      .flatMap((padding) => [body + padding, `\ufeff${body}${padding}`]);
    const { summaries: [{ count, mean }], lines } = await run(rule, bodies);
    assertEquals([count, mean, lines], [bodies.length, 21.5, []]);
  }
  // The first is UTF-16, of which "2" is not the value.
  const { stats } = await run({}, ["2\x001\0", "\0\0", "\x0021"]);
  assertEquals([stats.unreadable, stats.readings], [3, 0]);
});

Deno.test("A value that JSON forbids costs its own field alone", async () => {
  const words = "nan NaN -nan nan(ind) inf -inf +Inf Infinity -Infinity ovf 1.#QNAN None".split(
    " ",
  );
  const bodies = [...words, ""].flatMap((word) => [
    `{"hum":${word},"temp":21.5}`,
    `{ "temp": 21.5, "list": [${word}], "hum": ${word} }\0`,
  ]);
  const { summaries, stats, lines } = await run({ fields: ["hum", "temp"] }, bodies);
  assertEquals(summaries.map(({ subject, mean }) => [subject, mean]), [
    ["rollup.366d.s.0.temp", 21.5],
  ]);
  assertEquals([stats.readings, stats.unreadable], [bodies.length, bodies.length]);
  assertMatch(lines[0], /field="hum" cause="the value is not a number"/);
});

Deno.test("Beside such a value, strings and the other values keep their meaning", async () => {
  const fields = ["a:nan,b", "l.1", "on", "plus", "short", "quoted"];
  const body = String.raw`{"x":"\":nan,\\","a:nan,b":1,"l":[nan,2,inf],"on":false,` +
    '"plus":+3,"short":.5,"quoted":"6"}';
  assertEquals((await run({ fields }, [body])).values, [1, 2, 0, 3, 0.5, 6]);
  const broken = ['{"t":21,5}', '{"h":nan,"t":21', '{"h":nan,t:1}', `{"t":"${'\\"'.repeat(4e5)}`];
  const { stats } = await run({ fields: ["t"] }, broken);
  assertEquals([stats.unreadable, stats.readings], [4, 0]);
});

Deno.test("Readings from a clock that is not set leave a series as its clean twin", async () => {
  const rule = { ...OWN, windows: ["1m", "1h"], timeZone: "Europe/Oslo" };
  const good = [T, T + 10_000, T + 600_000], clean = await run(rule, stamped(good));
  const unset = [[0], [3, 8], ["1970-01-01T00:00:05"], ["1970-01-01T08:00:05Z"], [315964805]];
  unset.push(["2000-01-01T00:00:05"], [5, "2000-01-01T00:00:05Z"]);
  for (const bad of unset) {
    for (const place of [0, 1]) {
      const { summaries, stats, lines } = await run(
        rule,
        stamped(good.toSpliced(place, 0, ...bad)),
      );
      assertEquals([bad, summaries], [bad, clean.summaries]);
      assertEquals([stats.readings, stats.late], [3, bad.length]);
      assertMatch(lines[0], /subject="s\.0" cause="the device's clock was not set"/);
    }
  }
  assertEquals((await run(rule, stamped([5]))).summaries, []);
});

Deno.test("A reading from 1970 is still left out after a restart", async () => {
  await using dir = await tempDir();
  await run(OWN, stamped([5]), { dataDir: dir.path });
  const result = await run(OWN, stamped([T, T + 600_000]), { dataDir: dir.path });
  assertEquals([windowsOf(result), result.stats.late], [[[iso(T - 30_000), 1]], 1]);
});

Deno.test("A backlog of any age, and a count of seconds from 0, give all their windows", async () => {
  for (const start of ["1970-01-01", "1995-06-01", "2000-01-01", "2020-01-01"].map(Date.parse)) {
    const times = [0, 30_000, 60_000, 120_000].map((ms) => (start + ms) / 1000);
    const result = await run(OWN, stamped([...times, T]));
    assertEquals(windowsOf(result), [
      [iso(start), 2],
      [iso(start + 60_000), 1],
      [iso(start + 120_000), 1],
      [iso(T - 30_000), 1],
    ]);
    assertEquals([result.stats.readings, result.lines], [5, []]);
  }
});

Deno.test("A field that a kind of device lacks is no warning, in the log or in health", async () => {
  const lines = [], fields = ["temp1", "temp2", "hum", "env.rpm"];
  await using relay = await startRelay({
    port: 0,
    rollups: [{ subjects: ["s.>"], ...OWN, fields }],
    monitor: { port: 0 },
    logging: { write: (line) => lines.push(line) },
  });
  await using client = await relay.connect();
  for (let i = 0; i < 200; i++) {
    client.publish("s.probe", JSON.stringify({ ts: T, temp1: 1, temp3: 1, env: { ppm: 400 } }));
    client.publish("s.door", '{"open":true}');
  }
  client.publish("s.room", JSON.stringify({ ts: T, temp2: 1, hum: 40 }));
  await client.flush();
  const { readings, unreadable } = relay.stats().rollups;
  assertEquals([readings, unreadable, lines], [202, 0, []]);
  assertMatch(await (await fetch(`${relay.monitorUrl}/metrics`)).text(), /unreadable_total 0\n/);
});

Deno.test("A misspelt field is warned of once, with the key that the messages have", async () => {
  const body = { temp: 1, RH: 2, BME280: { Pressure: 3 } };
  const { lines } = await run({ fields: ["tmep", "rh", "BME280.Presure"] }, [body, body]);
  assertEquals(
    lines.map((line) => /field="(.*)" cause="did you mean \\"(.*)\\"/.exec(line).slice(1)),
    [
      ["tmep", "temp"],
      ["rh", "RH"],
      ["BME280.Presure", "BME280.Pressure"],
    ],
  );
});
