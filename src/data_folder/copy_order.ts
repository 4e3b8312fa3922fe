// The order in which a backup takes the folders. They cannot all be taken at one instant, so
// whatever is on its way from one to another must be found twice rather than not at all.
import { join } from "node:path";
import { RelayError } from "../core/message/errors.ts";
import { realDisk } from "../io/storage/disk.ts";
import { Folder } from "../log/folder.ts";
import { localSourcesOf } from "../services/jetstream/stream/config.ts";
import { NOTE } from "../services/jetstream/stream/folders.ts";
import type { StreamNote } from "../services/jetstream/stream/stream.ts";
import { LOGS, LOST_AND_FOUND, SET_ASIDE, STREAMS } from "./layout.ts";
import { unlessGone } from "./snapshot.ts";

/** Links are followed, and one may lead in a circle. */
const MAX_DEPTH = 8;

/**
 * Each folder's path within `root`, with slashes. Rollups, sessions and mirrors publish into logs,
 * so they come before those, and a message that is set aside leaves its log, so it comes after.
 */
export async function* foldersInOrder(root: string): AsyncGenerator<string> {
  yield "";
  for (const name of foldersIn(root)) {
    if (![STREAMS, LOGS, SET_ASIDE, LOST_AND_FOUND].includes(name)) yield* walk(root, name);
  }
  yield STREAMS;
  for (const name of await followersFirst(join(root, STREAMS))) {
    yield* walk(root, `${STREAMS}/${name}`);
  }
  yield* walk(root, LOGS);
  yield* walk(root, SET_ASIDE);
}

function* walk(root: string, path: string): Generator<string> {
  if (path.split("/").length > MAX_DEPTH) {
    const why = `${join(root, path)} lies more than ${MAX_DEPTH} folders deep`;
    throw new RelayError("storage_failed", `${why}: move what is not the relay's elsewhere`);
  }
  yield path;
  for (const name of foldersIn(join(root, path))) yield* walk(root, `${path}/${name}`);
}

function foldersIn(path: string): string[] {
  return (unlessGone(() => [...Deno.readDirSync(path)]) ?? [])
    .filter(({ name, isDirectory, isSymlink }) =>
      isDirectory || isSymlink && unlessGone(() => Deno.statSync(join(path, name)))?.isDirectory
    ).map(({ name }) => name).sort();
}

/** A stream that was ahead of its origin would pass over the origin's new messages. */
async function followersFirst(path: string): Promise<string[]> {
  const folders = Map.groupBy(await streamsIn(path), ({ name }) => name);
  const ordered: string[] = [];
  const visit = (name: string): void => {
    const streams = folders.get(name) ?? [];
    folders.delete(name);
    for (const { folder, origins } of streams) {
      origins.forEach(visit);
      ordered.push(folder);
    }
  };
  for (const name of folders.keys()) visit(name);
  return ordered.reverse();
}

async function streamsIn(
  path: string,
): Promise<{ folder: string; name: string; origins: string[] }[]> {
  const streams = [];
  for (const folder of foldersIn(path)) {
    const note = await new Folder(realDisk, join(path, folder)).readJson<StreamNote>(NOTE);
    const config = note?.value?.config;
    const origins = config ? localSourcesOf(config).map(({ name }) => name) : [];
    streams.push({ folder, name: config?.name ?? folder, origins });
  }
  return streams;
}
