import type { Run } from "../../../core/message/message_list.ts";
import { fromWire, readWire, type WireText } from "../../../core/message/text.ts";
import { secondsLeft } from "../wire/properties.ts";
import type { Filter } from "../wire/topic.ts";
import { EVENT } from "./events.ts";
import { pack, unpack } from "./packed.ts";
import type { Store } from "./store.ts";

/** What a level of the tree takes, and the map of one that has others under it. */
const LEVEL_BYTES = 160, MAP_BYTES = 240;
/** At the limit, expired messages are looked for no more often than this. */
const SWEEP_MS = 10_000;

/** One level of a topic. Without `packed`, it is there only for those under it. */
export class Level {
  children: Map<string, Level> | undefined = undefined;
  packed: WireText | undefined = undefined;
  qos = 0;
  time = 0;
  /** The count of changes when its message came. */
  change = 0;
}

/** The retained messages, in a tree of subjects, so that a filter visits only what it may match. */
export class Retained {
  count = 0;
  bytes = 0;
  changes = 0;

  readonly #store: Store;
  readonly #root = new Level();
  #sweptAt = -Infinity;

  constructor(store: Store) {
    this.#store = store;
  }

  /** Takes a lone message. An empty one clears its topic. False means that there was no room. */
  put(run: Run, qos: number): boolean {
    const store = this.#store, message = run.messages.at(run.from), subject = message.subject();
    const isEmpty = message.payloadStart === message.payloadEnd;
    if (!isEmpty && this.bytes + run.bodyBytes > store.limits.maxRetainedBytes) this.#sweep();
    if (!isEmpty) {
      const bytes = pack(run), time = store.now(), before = this.bytes;
      this.set(subject, readWire(bytes, 0, bytes.length), qos, time);
      if (this.bytes <= Math.max(store.limits.maxRetainedBytes, before)) {
        store.journal?.write(EVENT.RETAIN, [time, qos], bytes);
        return true;
      }
      store.lose("dropped", 1, { limit: "mqtt.maxRetainedBytes", subject: fromWire(subject) });
    }
    // With no room too, since the older value would pass for the present one.
    this.delete(subject);
    return isEmpty;
  }

  set(subject: WireText, packed: WireText, qos: number, time: number): void {
    let level = this.#root;
    for (const token of subject.split(".")) {
      if (!level.children) this.bytes += MAP_BYTES;
      level = (level.children ??= new Map()).getOrInsertComputed(token, () => {
        this.bytes += LEVEL_BYTES + token.length;
        return new Level();
      });
    }
    if (!level.packed) this.count++;
    this.bytes += packed.length - (level.packed?.length ?? 0);
    Object.assign(level, { packed, qos, time, change: ++this.changes });
  }

  delete(subject: WireText): void {
    const tokens = subject.split("."), path = [this.#root];
    for (const token of tokens) {
      const level = path.at(-1)!.children?.get(token);
      if (!level) return;
      path.push(level);
    }
    let level = path.pop()!;
    if (!level.packed) return;
    this.#store.journal?.write(EVENT.UNRETAIN, [], subject);
    this.count--;
    this.bytes -= level.packed.length;
    level.packed = undefined;
    while (path.length > 0 && !level.packed && !level.children) {
      const token = tokens.pop()!;
      level = path.pop()!;
      level.children!.delete(token);
      this.bytes -= LEVEL_BYTES + token.length;
      if (level.children!.size > 0) return;
      level.children = undefined;
      this.bytes -= MAP_BYTES;
    }
  }

  /** Its message, unless that has expired. The run is borrowed. */
  read({ packed, time }: Level): Run | undefined {
    const run = unpack(packed!), message = run.messages.at(0);
    if (secondsLeft(message, this.#store.now() - time) > 0) return run;
    this.#store.lose("expired", 1);
    this.delete(message.subject());
    return undefined;
  }

  /**
   * The levels with a message that `filter` matches. It gives null for any other that it visits,
   * so that a long search can pause. The tree may change between two steps.
   */
  *matching({ subjects, parent }: Filter): Generator<Level | null, undefined> {
    const tokens = subjects.split("."), last = tokens.length - 1;
    const shallowest = parent ? last - 1 : last;
    const stack = [under(this.#root, tokens[0], true)];
    while (stack.length > 0) {
      const depth = stack.length - 1, { value: level } = stack[depth].next();
      if (!level) stack.pop();
      else {
        yield level.packed && depth >= shallowest ? level : null;
        const token = tokens[depth + 1] ?? (tokens[last] === ">" ? ">" : undefined);
        if (token && level.children) stack.push(under(level, token, false));
      }
    }
  }

  *restate(): Iterable<void> {
    for (const { time, qos, packed } of this.#all()) {
      yield this.#store.journal!.write(EVENT.RETAIN, [time, qos], packed);
    }
  }

  *#all(): Iterable<Level> {
    for (const token of this.#root.children?.keys() ?? []) {
      const filter = { subjects: `${token}.>`, parent: token } as Filter;
      for (const level of this.matching(filter)) if (level) yield level;
    }
  }

  #sweep(): void {
    if (performance.now() - this.#sweptAt < SWEEP_MS) return;
    this.#sweptAt = performance.now();
    for (const level of this.#all()) if (level.packed!.includes("-Expiry:")) this.read(level);
  }
}

function* under({ children }: Level, token: string, isTop: boolean): Generator<Level, undefined> {
  if (token !== "*" && token !== ">") {
    if (children?.has(token)) yield children.get(token)!;
    return;
  }
  for (const [name, level] of children ?? []) if (!isTop || name[0] !== "$") yield level;
}
