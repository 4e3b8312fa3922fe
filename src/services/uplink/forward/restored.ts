import type { Folder } from "../../../log/folder.ts";
import { noteFile, Notes } from "../../../log/notes.ts";
import { asRestored, NOTE as CHANGES } from "./changes/note.ts";
import { Checkpoint } from "./checkpoint.ts";
import { NOTE as CHECKPOINT } from "./log_checkpoint.ts";

/** Tells the notes in a restored log's folder that its original may have gone on sending. */
export async function markRestored(folder: Folder): Promise<void> {
  const notes = new Notes(folder);
  // One that is damaged stays so, and the relay reports it.
  const load = (name: string): Promise<unknown> => notes.load(noteFile(name)).catch(() => {});
  const save = (name: string, value: unknown): Promise<void> => notes.save(noteFile(name), value);

  const checkpoint = new Checkpoint(await load(CHECKPOINT), (next) => save(CHECKPOINT, next));
  if (checkpoint.inDoubt && !checkpoint.packed) {
    checkpoint.markCopied();
    await checkpoint.save();
  }
  const changes = asRestored(await load(CHANGES));
  if (changes) await save(CHANGES, changes);
}
