// What makes a folder a whole backup. docs/reference/maintenance.md has the layout.
import * as v from "valibot";
import { RelayError } from "../core/message/errors.ts";
import { refuseIfNewer } from "../io/storage/versions.ts";
import { encodeJson, type Folder } from "../log/folder.ts";
import { FORMAT_VERSION } from "../log/format.ts";

const MANIFEST = "manifest", VERSION = 1;

/** The folder of the copied files, and its name until all are there. */
export const FILES = "data", UNFINISHED = "unfinished";

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
/** It cannot lead out of the folder. */
const path = v.pipe(
  v.string(),
  v.check((text) => text.split(/[/\\]/).every((part) => !/^\.{0,2}$/.test(part))),
);
const manifestSchema = v.object({
  version: v.literal(VERSION),
  time: v.string(),
  files: v.array(v.object({ path, size: whole, crc32: whole })),
});

export type Manifest = Omit<v.InferOutput<typeof manifestSchema>, "version">;
export type ListedFile = Manifest["files"][number];

export function saveManifest(backup: Folder, manifest: Manifest): Promise<void> {
  return backup.replace(MANIFEST, encodeJson({ version: VERSION, ...manifest }));
}

export async function loadManifest(backup: Folder): Promise<Manifest> {
  const file = await backup.readJson<{ version?: unknown } | null>(MANIFEST);
  const path = backup.pathOf(MANIFEST);
  if (!file) {
    const why = "it has no manifest, so it is not one or was interrupted";
    throw new RelayError("storage_failed", `${backup.path} is not a whole backup: ${why}`);
  }
  refuseIfNewer(path, file.version, FORMAT_VERSION);
  refuseIfNewer(path, file.value?.version, VERSION);
  if (v.is(manifestSchema, file.value)) return file.value;
  throw new RelayError("storage_failed", `${path} is damaged: use another backup`);
}
