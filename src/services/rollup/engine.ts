import type { Logger } from "../../core/logger.ts";
import type { Run } from "../../core/message/message_list.ts";
import { composeMessage, type MessageView } from "../../core/message/message_view.ts";
import { matches } from "../../core/message/subject.ts";
import { toWire, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination, Tap } from "../../core/registry/route.ts";
import { yieldToEventLoop } from "../../core/time/waiting.ts";
import type { Clock } from "../../io/storage/clock.ts";
import { Rollup, type RollupContext } from "./rollup.ts";
import { OUTPUT_PREFIX, type Rule, shapeOf } from "./rule.ts";
import type { SavedRule, SavedState } from "./state_format.ts";
import type { RollupStats } from "./stats.ts";
import type { SummarySink } from "./summary.ts";
import { Tally } from "./tally.ts";
import { Timeline } from "./timeline.ts";

/** Never readings, even under `>`: summaries from here or elsewhere, our own traffic, replies. */
const IGNORED = [OUTPUT_PREFIX, "$SKERRY.", "_INBOX."];
/** Past this many messages waiting for a decoder, their publisher waits for them. */
const MAX_UNDECODED = 1024;

/** All the rules of a relay. It has no timer and does no I/O: its owner runs its long jobs. */
export class RollupEngine implements Tap<Rule>, RollupContext {
  readonly filters: readonly WireText[];
  readonly time: Timeline;
  readonly tally: Tally;
  readonly sink: SummarySink;

  readonly #logger: Logger;
  readonly #rollups: Rollup[];
  readonly #rules: readonly Rule[];
  readonly #undecoded: [Rollup, MessageView][] = [];
  /** The last backlog that decoded readings added to. */
  #decodedBacklog: Promise<void> | undefined;

  constructor(rules: readonly Rule[], sink: SummarySink, logger: Logger, clock: Clock) {
    this.time = new Timeline(clock);
    this.tally = new Tally(logger, this.time);
    this.sink = sink;
    this.#logger = logger;
    this.#rollups = rules.map((rule) => new Rollup(rule, this));
    this.#rules = rules;
    this.filters = rules.flatMap(({ subjects }) => subjects.map(toWire));
  }

  stats(): RollupStats {
    const series = this.#rollups.reduce((sum, rollup) => sum + rollup.series, 0);
    return { series, ...this.tally.counts, clockAheadMs: this.time.aheadMs };
  }

  /** The first rule that matches. */
  select(subject: WireText): Rule | undefined {
    if (IGNORED.some((prefix) => subject.startsWith(prefix))) return undefined;
    return this.#rules.find(({ subjects }) =>
      subjects.some((each) => matches(toWire(each), subject))
    );
  }

  /** A rollup is no responder. */
  deliver(run: Run, rule: Rule, origin: Origin): false {
    const rollup = this.#rollups[this.#rules.indexOf(rule)];
    for (let i = run.from; i < run.to; i++) {
      if (rule.decode) this.#decodeLater(rollup, run.messages.at(i), origin);
      else {
        const backlog = this.#take(rollup, run.messages.at(i));
        if (backlog) origin.hold(backlog);
      }
    }
    return false;
  }

  describe(rule: Rule): Destination[] {
    const outputs = rule.windows.map(({ name }) => `${OUTPUT_PREFIX}${name}`).join(", ");
    const detail = `Its ${rule.fields ? "fields are" : "number is"} summed up under ${outputs}`;
    return [{ kind: "Rollup", name: `rollups.${this.#rules.indexOf(rule)}`, detail }];
  }

  /** Closes what time has passed, and frees idle series. */
  *sweep(): Generator<void> {
    this.time.update();
    yield* this.#rewind();
    for (const rollup of this.#rollups) yield* rollup.sweep();
  }

  /** Windows by arrival that now lie in the future would stay open, so they go out as they stand. */
  *#rewind(): Generator<void> {
    const { aheadMs } = this.time;
    if (!this.time.rewindIfFarAhead()) return;
    this.#logger.warn("The system clock is far behind the rollups, which go back to it", {
      aheadMs,
    });
    const retired: Rollup[] = [];
    for (const [i, rollup] of this.#rollups.entries()) {
      if (rollup.rule.timeField === undefined) {
        retired.push(rollup);
        this.#rollups[i] = new Rollup(rollup.rule, this);
        this.#rollups[i].markLoss();
      } else if (rollup.partialUntil > this.time.now) {
        rollup.partialUntil = 0;
        rollup.markLoss();
      }
    }
    for (const rollup of retired) yield* rollup.flush();
  }

  /** Publishes all open windows, for a relay that stops with nowhere to keep them. */
  *flush(): Generator<void> {
    this.time.update();
    for (const rollup of this.#rollups) yield* rollup.flush();
  }

  /** The series are read as they are iterated over, so a large state can be saved bit by bit. */
  save(): SavedState {
    this.time.update();
    return {
      now: this.time.now,
      aheadMs: this.time.aheadMs,
      rules: this.#rollups.map((rollup) => ({
        shape: shapeOf(rollup.rule),
        partialUntil: rollup.partialUntil,
        series: rollup.save(),
      })),
    };
  }

  /** Call it before the first reading. */
  *restore(state: SavedState): Generator<void> {
    this.time.resume(state.now);
    for (const saved of state.rules) yield* this.#restoreRule(saved);
    yield* this.#rewind();
  }

  /** Marks as partial every window that an earlier run could have had readings for. */
  markLoss(): void {
    for (const rollup of this.#rollups) rollup.markLoss();
  }

  /** Series that the options no longer have a like place for are published as they stand. */
  *#restoreRule({ shape, partialUntil, series }: SavedRule): Generator<void> {
    const limits = { subjects: [], maxAheadMs: 0, idleMs: 0, maxSeries: Infinity };
    const retired = new Rollup({ ...shape, ...limits }, this);
    const spelling = JSON.stringify(shapeOf(shape));
    const alike = this.#rollups.filter(({ rule }) => JSON.stringify(shapeOf(rule)) === spelling);
    // If its rule has changed, any of the new ones may have taken over a loss.
    for (const rollup of [retired, ...(alike.length > 0 ? alike : this.#rollups)]) {
      rollup.partialUntil = Math.max(rollup.partialUntil, partialUntil);
    }
    for (const one of series) {
      const chosen = this.select(one[0]), heir = this.#rollups.find(({ rule }) => rule === chosen);
      if (heir && alike.includes(heir) && heir.hasRoom) heir.restore(one);
      else {
        retired.restore(one);
        heir?.markLoss();
      }
      yield;
    }
    yield* retired.flush();
  }

  /** A user's code must not run inside a fan-out, so it gets a copy when the chunk is done. */
  #decodeLater(rollup: Rollup, message: MessageView, origin: Origin): void {
    const copy = composeMessage(message.subject(), message.payload());
    const waiting = this.#undecoded.push([rollup, copy]);
    if (waiting === 1) queueMicrotask(() => this.#decodeAll());
    if (waiting === MAX_UNDECODED) origin.hold(yieldToEventLoop());
    if (this.#decodedBacklog && this.sink.backlog) origin.hold(this.#decodedBacklog);
    else this.#decodedBacklog = undefined;
  }

  #decodeAll(): void {
    for (const [rollup, message] of this.#undecoded.splice(0)) {
      this.#decodedBacklog = this.#take(rollup, message) ?? this.#decodedBacklog;
    }
  }

  /** Gives the backlog of summaries, if this reading closed a window that added to it. */
  #take(rollup: Rollup, message: MessageView): Promise<void> | undefined {
    const { counts } = this.tally, before = counts.summaries;
    rollup.take(message);
    return counts.summaries === before ? undefined : this.sink.backlog;
  }
}
