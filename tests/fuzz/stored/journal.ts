// Damaged journals of a stream. A start must get the entries before the damage and no others, and
// must report any loss that a crash could not have caused.
import { NewerFormat } from "../../../src/io/storage/versions.ts";
import { JournalFile } from "../../../src/log/index/journal_file.ts";
import { bytesOf, textOf } from "../../core/message/batch/envelopes.ts";
import { assert } from "../../support/assert.ts";
import { mutate } from "../mutate.ts";
import { assertSame } from "../same.ts";

const EPOCH = "0123456789abcdef";

/** A journal whose file starts as `text`. */
export function journalOf(text) {
  const file = { text, reports: [] };
  const handle = { write: (bytes) => file.text += textOf(bytes), sync() {}, close() {} };
  const journal = new JournalFile({
    identity: { epoch: EPOCH },
    report: (_level, message) => file.reports.push(message),
    folder: {
      pathOf: String,
      read: () => bytesOf(file.text),
      replace: (_name, bytes) => file.text = textOf(bytes),
      disk: { openToAppend: () => handle },
    },
  });
  return { journal, file };
}

export async function written([first, ...rest]) {
  const { journal, file } = journalOf("");
  await journal.replace(first);
  for (const entry of rest) await journal.append(entry);
  return file.text;
}

const ENTRIES = [
  { first: 12, removed: [13, 1], cursors: [{ name: "wärme", about: "a b\n", delivered: 11 }] },
  { first: 12, removed: [16, 1] },
  { first: 14, cursors: [{ name: "wärme" }] },
  { first: 20 },
];
const SOUND = await Promise.all(ENTRIES.map((_, i) => written(ENTRIES.slice(0, i + 1))));
const LINES = SOUND.at(-1).split("\n").slice(1, -1);
const WORDS = ["\n", " ", "0", "\n0 \n", "\0".repeat(40)];

async function check(input) {
  const { journal, file } = journalOf(input);
  const entries = await journal.read().catch((error) => {
    if (!(error instanceof NewerFormat)) throw error;
  });
  if (!entries) return "refused";

  // Each checksum covers one line, so nothing shows that a whole line has moved or gone.
  const [title, ...lines] = input.split("\n");
  const found = lines.slice(0, -1).map((line) => LINES.indexOf(line));
  const bad = found.indexOf(-1), sound = bad < 0 ? found : found.slice(0, bad);
  const isReported = file.reports.length > 0;
  if (entries.length > 0 || input.startsWith(SOUND[0])) {
    assertSame(entries, sound.map((i) => ENTRIES[i]));
    assert(title.endsWith(EPOCH), "An entry that ran into the title was skipped");
  }
  if (entries.length === 0 || found.slice(sound.length).some((i) => i >= 0)) {
    assert(isReported, "Entries were lost in silence");
  } else assert(!isReported, "What a crash can leave was reported as damage");

  if (!journal.isDueForReplacing) {
    await journal.append("next");
    assertSame(await journalOf(file.text).journal.read(), [...entries, "next"]);
  }
  return isReported ? "refused" : "accepted";
}

export const journalTarget = {
  generate: (random) => mutate(random, random.pick(SOUND), WORDS),
  check,
};
