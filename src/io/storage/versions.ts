import { RelayError } from "../../core/message/errors.ts";

/** A file that a later release wrote. It is no damage, so nothing may repair or replace it. */
export class NewerFormat extends RelayError {
  constructor(path: string, version: number, known: number) {
    super(
      "storage_failed",
      `${path} has format version ${version}, newer than the ${known} that this release reads: ` +
        "upgrade Skerry, or use another data directory",
    );
  }
}

/** What is no whole number is left to the file's reader, as damage. */
export function refuseIfNewer(path: string, version: unknown, known: number): void {
  if (typeof version !== "number" || !Number.isSafeInteger(version) || version <= known) return;
  throw new NewerFormat(path, version, known);
}
