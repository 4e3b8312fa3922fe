/** Stock clients choose features by these, so they name the nats-server whose API this is. */
export const SERVER_VERSION = "2.11.17", API_LEVEL = 1;

type Metadata = Record<string, string>;

const MAX_METADATA_BYTES = 128 << 10;

/** As it is stored: with the level of the API that the config needs, and not what we last showed. */
export function storedMetadata(given: Metadata = {}, needsLevelOne: unknown): Metadata {
  const { "_nats.ver": _version, "_nats.level": _level, ...rest } = given;
  return { ...rest, "_nats.req.level": needsLevelOne ? "1" : "0" };
}

export function shownMetadata(stored: Metadata | undefined): Metadata {
  return { ...stored, "_nats.ver": SERVER_VERSION, "_nats.level": String(API_LEVEL) };
}

export function isTooLarge(metadata: Metadata = {}): boolean {
  return Object.entries(metadata).flat().join("").length > MAX_METADATA_BYTES;
}
