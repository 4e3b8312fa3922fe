import { isValidFilter } from "../../../core/message/subject.ts";
import { NO_TEXT, type WireText } from "../../../core/message/text.ts";
import { Registry } from "../../../core/registry/registry.ts";
import type { Route } from "../../../core/registry/route.ts";
import { Subscription } from "../../../core/registry/topic.ts";

export const MAX_HUB_SUBSCRIPTIONS = 500_000;

/**
 * The filters and queues on which the hub takes messages without ever advertising them. A direct
 * get, as KV reads with, goes unanswered unless its frame names the hub's internal queue group.
 */
const UNSPOKEN = [["$KV.>"], ["$OBJ.>"], ["$JS.API.DIRECT.GET.>", "_sys_"]] as WireText[][];

/** Only holds a place in the table. The link sends one frame for all that match. */
class Placeholder extends Subscription {
  deliver(): number {
    return 0;
  }
}

/** What the hub has asked for on one connection. */
export class HubInterest {
  readonly table: Registry = new Registry(2 << 20);
  readonly #entries = new Map<string, Placeholder>();

  constructor() {
    for (const [filter, queue] of UNSPOKEN) this.table.subscribe(new Placeholder(), filter, queue);
  }

  get size(): number {
    return this.#entries.size;
  }

  /** Interest is a set, so a repeat changes nothing. */
  set(filter: WireText, queue: WireText = NO_TEXT, wanted: boolean): "changed" | "same" | "full" {
    const key = `${filter} ${queue}`, known = this.#entries.get(key);
    if (wanted === (known !== undefined) || !isValidFilter(filter)) return "same";
    if (known) {
      this.#entries.delete(key);
      this.table.unsubscribe(known);
    } else {
      if (this.size >= MAX_HUB_SUBSCRIPTIONS) return "full";
      const entry = new Placeholder();
      this.#entries.set(key, entry);
      this.table.subscribe(entry, filter, queue);
    }
    return "changed";
  }
}

/** The route's queue groups, but for those in `served`, separated by blanks. */
export function unservedQueues({ groups }: Route, served: readonly WireText[]): string {
  let names = "";
  for (let i = 0; i < groups.length; i++) {
    const { queue } = groups[i][0];
    if (!served.includes(queue)) names = names ? `${names} ${queue}` : queue;
  }
  return names;
}
