// Holds a folder's files as they were at one moment, with no help from the relay that writes them.
// A relay only appends to a file or renames another over it, so an open file and its size keep it.
// The calls block on purpose: the shorter the moment, the less often it must be tried again.
import { join } from "node:path";
import { RelayError } from "../core/message/errors.ts";
import { TEMPORARY } from "../io/storage/directory.ts";
import { JOURNAL_FILE } from "../log/folder.ts";
import { TIME_FILE } from "../log/log_time.ts";
import { LOCK } from "./layout.ts";

const MAX_ATTEMPTS = 1000;
const SEGMENT = /^\d{15}\.log$/;

export interface HeldFile {
  readonly name: string;
  readonly file: Deno.FsFile;
  readonly size: number;
}

export function isLogFolder(names: readonly string[]): boolean {
  return names.some((name) => SEGMENT.test(name));
}

/** The files that are worth copying. A folder that has gone has none. */
export function filesIn(path: string): string[] {
  const entries = unlessGone(() => [...Deno.readDirSync(path)]) ?? [];
  return entries.filter(({ name, isFile, isSymlink }) =>
    name !== LOCK && !name.endsWith(TEMPORARY) &&
    (isFile || isSymlink && unlessGone(() => Deno.statSync(join(path, name)))?.isFile)
  ).map(({ name }) => name).sort();
}

/** Undefined if it has gone. The caller closes it. */
export function holdFile(folder: string, name: string): HeldFile | undefined {
  const file = unlessGone(() => Deno.openSync(join(folder, name)));
  return file && { name, file, size: file.statSync().size };
}

/** The files of a folder, as a crash might have left them. The caller closes them. */
export function holdFolder(path: string): HeldFile[] {
  for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
    using opened = new DisposableStack();
    const held = tryToHold(path, opened);
    if (!held) continue;
    opened.move();
    return held;
  }
  const remedy = "try again with less load, or stop the relay";
  throw new RelayError("storage_failed", `${path} changes too quickly to be copied: ${remedy}`);
}

/** It fails if a segment has come, gone or been rewritten meanwhile, or the relay has restarted. */
function tryToHold(path: string, opened: DisposableStack): HeldFile[] | undefined {
  const names = filesIn(path), held: HeldFile[] = [];
  for (const name of names.toSorted((a, b) => turnOf(a) - turnOf(b))) {
    const each = holdFile(path, name);
    if (!each) return undefined;
    opened.use(each.file);
    held.push(each);
  }
  const anchors = held.filter(({ name }) => isAnchor(name));
  const isInPlace = ({ name, file }: HeldFile): boolean =>
    unlessGone(() => Deno.statSync(join(path, name)))?.ino === file.statSync().ino;
  if (filesIn(path).filter(isAnchor).join() !== names.filter(isAnchor).join()) return undefined;
  return anchors.every(isInPlace) ? held : undefined;
}

/** The journal must be no older than a table or a config, and the records no older than any. */
function turnOf(name: string): number {
  return name === TIME_FILE ? 0 : name === JOURNAL_FILE ? 2 : SEGMENT.test(name) ? 3 : 1;
}

function isAnchor(name: string): boolean {
  return name === TIME_FILE || SEGMENT.test(name);
}

export function unlessGone<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (!(error instanceof Deno.errors.NotFound)) throw error;
  }
}
