import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { backUp } from "../../src/data_folder/backup.ts";
import { restore } from "../../src/data_folder/restore.ts";

export const backUpNow = (dataDir, to) => backUp(dataDir, to, { doneBytes: 0, totalBytes: 0 });
export const restoreNow = (dataDir, from) =>
  restore(dataDir, from, { doneBytes: 0, totalBytes: 0 });

/** Every file under `root`, with its bytes. */
export function contentsOf(root) {
  const files = readdirSync(root, { recursive: true })
    .filter((path) => statSync(`${root}/${path}`).isFile()).sort();
  return Object.fromEntries(files.map((path) => [path, readFileSync(`${root}/${path}`, "latin1")]));
}

export function writeAll(root, contents) {
  for (const [path, text] of Object.entries(contents)) {
    mkdirSync(dirname(`${root}/${path}`), { recursive: true });
    writeFileSync(`${root}/${path}`, text, "latin1");
  }
}
