// Ages and dates when the wall clock is set, while a log is open and between two starts.
import { assert, assertEquals } from "../support/assert.ts";
import { FOLDER, open } from "./harness.ts";
import { SimulatedDisk } from "./simulated_disk.ts";

const MINUTE = 60_000, DAY = 1440 * MINUTE, NOW = Date.UTC(2026, 5, 1);
const WEEK = { maxAgeMs: 7 * DAY };
const ERRORS = { "14 days behind": -14 * DAY, "in 1970": 5000 - NOW, "14 days ahead": 14 * DAY };

const datesOf = async (log) => (await log.read(1, 1 << 20)).records.map(({ time }) => time);
async function messagesOf(log) {
  await log.tidy();
  return log.stats().messages;
}

for (const [wrong, setBy] of Object.entries(ERRORS)) {
  for (const when of ["while it runs", "while it is stopped", "and it is then killed"]) {
    Deno.test(`A clock ${wrong} that is set right ${when} changes no age`, async () => {
      const disk = new SimulatedDisk(), clock = { time: NOW, setBy };
      await using first = await open(disk, WEEK, { clock });
      await first.log.waitFor(first.put("s", "early", "id"));
      if (when.includes("stopped")) await first.close();
      clock.time += MINUTE;
      clock.setBy = 0;
      await using second = when === "while it runs"
        ? undefined
        : await open(disk.afterKill(), WEEK, { clock });
      const { log, put } = second ?? first;
      await log.waitFor(put("s", "late"));

      assertEquals([await messagesOf(log), log.offsetOfId("id")], [2, 1]);
      assertEquals([await datesOf(log), log.stats().oldestTime], [[NOW, NOW + MINUTE], NOW]);
      assertEquals([await log.offsetAt(NOW), await log.offsetAt(NOW + 1)], [1, 2]);
      clock.time += MINUTE;
      assertEquals(log.offsetOfId("id"), 0);
      clock.time = NOW + 7 * DAY + 1;
      assertEquals(await messagesOf(log), 1);
    });
  }

  Deno.test(`A backlog outlives a reboot after a run ${wrong}, and ages from there`, async () => {
    const disk = new SimulatedDisk(), settings = { ...WEEK, owed: true };
    const clock = { time: NOW, setBy, hidesUptime: true };
    await using first = await open(disk, settings, { clock });
    await first.fill(1);
    clock.time += 3 * DAY;
    await first.close();
    clock.setBy = 0;
    await using second = await open(disk, settings, { clock });
    await second.fill(1);
    assertEquals((await datesOf(second.log))[1], clock.time);
    clock.time += 4 * DAY - MINUTE;
    assertEquals(await messagesOf(second.log), 2);
    clock.time += 2 * MINUTE;
    assertEquals(await messagesOf(second.log), 1);
  });

  Deno.test(`A reboot ${wrong} that is set right keeps the backlog and every date`, async () => {
    const disk = new SimulatedDisk(), settings = { ...WEEK, owed: true };
    const clock = { time: NOW, hidesUptime: true };
    await using first = await open(disk, settings, { clock });
    await first.fill(1);
    const rebooted = { time: NOW + DAY, setBy, hidesUptime: true };
    await using second = await open(disk.afterPowerCut(), settings, { clock: rebooted });
    await second.fill(1);
    rebooted.setBy = 0;
    assertEquals(await messagesOf(second.log), 2);
    assertEquals(await datesOf(second.log), [NOW, NOW + DAY]);
    assertEquals(await second.log.offsetAt(NOW + MINUTE), 2);
  });
}

Deno.test("Downtime that a sound clock shows ages ids, and a log that is owed to nobody", async () => {
  for (const owed of [false, true]) {
    const disk = new SimulatedDisk(), clock = { time: NOW, hidesUptime: true };
    await using first = await open(disk, { ...WEEK, owed }, { clock });
    await first.log.waitFor(first.put("s", "old", "id"));
    await first.close();
    clock.time += 8 * DAY;
    await using second = await open(disk, { ...WEEK, owed }, { clock });
    assertEquals([await messagesOf(second.log), second.log.offsetOfId("id")], [owed ? 1 : 0, 0]);
  }
});

Deno.test("Runs in 1970 get dates once a later run learns the time", async () => {
  const disk = new SimulatedDisk();
  for (let run = 0; run < 2; run++) {
    const clock = { time: 5000, hidesUptime: true };
    await using opened = await open(disk, WEEK, { clock });
    await opened.fill(1);
    clock.time += MINUTE;
  }
  await using last = await open(disk, WEEK, { clock: { time: NOW, hidesUptime: true } });
  const minutesAgo = (await datesOf(last.log)).map((date) => Math.round((NOW - date) / MINUTE));
  assertEquals(minutesAgo, [2, 1]);
});

Deno.test("The clock note stays small through any number of reboots, and may be damaged", async () => {
  const disk = new SimulatedDisk(), clock = { time: NOW, hidesUptime: true }, dates = [];
  for (let run = 0; run < 400; run++, clock.time += DAY) {
    await using opened = await open(disk, {}, { clock });
    await opened.fill(1);
    dates.push(clock.time);
  }
  assert(disk.get(`${FOLDER}/clock.note`).length < 20_000);
  for (const warnings of [0, 1]) {
    await using opened = await open(disk, {}, { clock });
    assertEquals([await datesOf(opened.log), opened.logged("clock note").length], [
      dates,
      warnings,
    ]);
    await opened.close();
    disk.set(`${FOLDER}/clock.note`, new Uint8Array(9));
  }
});
