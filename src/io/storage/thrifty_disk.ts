import type { AppendFile, Disk } from "./disk.ts";

const MAX_OPERATIONS = 32, MAX_IDLE_FILES = 96;

/** Lets any number of logs share a few file descriptors: a file that is idle may be closed. */
export function thriftyDisk(disk: Disk): Disk {
  const waiting: (() => void)[] = [];
  /** The files that are open and not in use, the longest idle first. */
  const idle = new Map<object, AppendFile>();
  let operations = 0;

  async function inTurn<T>(operation: () => Promise<T>): Promise<T> {
    if (operations === MAX_OPERATIONS) await new Promise<void>((go) => waiting.push(go));
    else operations++;
    try {
      return await operation();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else operations--;
    }
  }

  function close(handle: object): void {
    idle.get(handle)?.close();
    idle.delete(handle);
  }

  /** Its calls do not overlap. A sync covers a file's data whichever descriptor wrote it. */
  async function openToAppend(path: string): Promise<AppendFile> {
    const use = (operation: (file: AppendFile) => Promise<void>): Promise<void> =>
      inTurn(async () => {
        const file = idle.get(handle) ?? await disk.openToAppend(path);
        idle.delete(handle);
        try {
          await operation(file);
        } finally {
          idle.set(handle, file);
          if (idle.size > MAX_IDLE_FILES) close(idle.keys().next().value!);
        }
      });
    const handle: AppendFile = {
      write: (bytes) => use((file) => file.write(bytes)),
      truncate: (size) => use((file) => file.truncate(size)),
      sync: () => use((file) => file.sync()),
      close: () => close(handle),
    };
    await use(() => Promise.resolve());
    return handle;
  }

  return {
    makeDirectory: (path) => inTurn(() => disk.makeDirectory(path)),
    syncDirectory: (path) => inTurn(() => disk.syncDirectory(path)),
    lock: (path) => disk.lock(path),
    list: (path) => inTurn(() => disk.list(path)),
    size: (path) => disk.size(path),
    read: (path, position, length) => inTurn(() => disk.read(path, position, length)),
    openToRead: (path) => disk.openToRead(path),
    openToAppend,
    rename: (from, to) => disk.rename(from, to),
    remove: (path) => disk.remove(path),
  };
}
