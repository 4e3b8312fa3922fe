import type { Catalog } from "../catalog.ts";
import type { Site } from "../site.ts";
import type { Json } from "./info.ts";

/** One request to the API. */
export interface Call {
  readonly site: Site;
  readonly catalog: Catalog;
  /** The tokens of its subject after those that name the operation. */
  readonly names: readonly string[];
  readonly body: Uint8Array;
}

export interface Operation {
  /** Its answer is of the type `io.nats.jetstream.api.v1.<type>_response`. */
  readonly type: string;
  /** How many names may follow it in the subject. The first is a stream's. */
  readonly names: readonly [least: number, most: number];
  /** Throws an `ApiError`. */
  run(call: Call): Json | Promise<Json>;
}

export const NAMES_PER_PAGE = 1024, INFOS_PER_PAGE = 256;

/** One page of `all`, in the order of their names, and where it lies. */
export function pageOf(all: string[], offset: number = 0, limit: number): [string[], Json] {
  const start = Math.min(Math.max(offset, 0), all.length);
  return [all.sort().slice(start, start + limit), { total: all.length, offset: start, limit }];
}
