// The endpoints of the dashboard's view of subjects.
import type { Limits } from "../../../core/broker/settings.ts";
import { NOT_FOUND } from "../../../core/message/subject_index.ts";
import { fromWire, printable, type WireText } from "../../../core/message/text.ts";
import type { Registry } from "../../../core/registry/registry.ts";
import type { Clock } from "../../../io/storage/clock.ts";
import { Serial } from "../../../log/serial.ts";
import { bytes, count, rate } from "../format.ts";
import { BadQuery, type Query } from "../query.ts";
import { Census, isListed, type Payloads } from "./census.ts";
import { LastValues } from "./last_values.ts";
import { type Payload, textOf } from "./payload.ts";
import { type Archives, Plotter } from "./plots.ts";
import { Summaries } from "./summaries.ts";
import { heardText, treeOf } from "./tree.ts";
import { Watches } from "./watches.ts";

/** For a budget with nothing to spare. It is counted with the monitor's code. */
const MIN_BYTES = 256 << 10;

interface SubjectsOptions {
  readonly registry: Registry;
  readonly limits: Limits;
  readonly clock: Clock;
  /** Set if payloads may be shown. Without it, none is even copied. */
  readonly archives: Archives | undefined;
}

export class Subjects {
  readonly #clock: Clock;
  readonly #census: Census;
  readonly #payloads: Payloads & { plotter: Plotter } | undefined;
  /** One tree is built at a time, which bounds the memory that it takes. */
  readonly #turns = new Serial();
  readonly #attached = new DisposableStack();

  constructor({ registry, limits, clock, archives }: SubjectsOptions) {
    // Half of it is for the subjects, three eighths for last values, and the rest for summaries.
    const maxBytes = Math.max(limits.shares.subjectBytes, MIN_BYTES);
    const summaries = archives?.rollups.length ? new Summaries(maxBytes / 8) : undefined;
    this.#clock = clock;
    this.#payloads = archives && {
      lastValues: new LastValues(Math.floor(maxBytes * 3 / 8)),
      watches: new Watches(clock),
      plotter: new Plotter(archives, summaries),
    };
    registry.observer = this.#census = new Census(maxBytes / 2, this.#payloads);
    this.#attached.defer(() => registry.observer = undefined);
    if (summaries) this.#attached.defer(registry.tap(summaries));
  }

  sample(): void {
    const now = this.#clock.elapsed();
    this.#census.sample(now);
    this.#payloads?.watches.expire(now);
  }

  close(): void {
    this.#attached.dispose();
  }

  async tree(query: Query): Promise<object> {
    const census = this.#census, isSilentOnly = query.flag("silent");
    const wanted = { open: query.texts("open"), search: query.text("search"), isSilentOnly };
    const { subjects, silent, rows } = await this.#turns
      .run(() => treeOf(census.table, wanted, this.#clock.elapsed()));
    const notes = [
      `${count(subjects)} heard since the start`,
      silent > 0 && `${count(silent)} silent`,
      census.unlisted > 0 && `no room to list those of ${count(census.unlisted)} messages`,
    ];
    return { note: notes.filter(Boolean).join(", "), rows };
  }

  /** `key` is the subject as wire text, since it need not be valid UTF-8. */
  async detail(query: Query): Promise<object> {
    const subject = (query.text("key") ?? "") as WireText;
    if (!isListed(subject) || /[\u0100-\uffff]/.test(subject)) {
      throw new BadQuery("Give a subject of the tree for key");
    }
    const about = { name: printable(fromWire(subject)), ...this.#factsOf(subject) };
    if (!this.#payloads) return about;
    const { lastValues, watches, plotter } = this.#payloads, watch = watches.renew(subject);
    const plots = await plotter.plots(subject, watch, query.text("source"));
    const { newest } = await plotter.stored(subject, watch), id = this.#census.table.find(subject);
    const last = watch.messages.at(-1) ?? (id === NOT_FOUND ? undefined : lastValues.get(id)) ??
      newest;
    const live = watch.messages.toReversed().map((each) => ({ time: each.time, ...shown(each) }));
    return { ...about, payloads: { last: last && shown(last), live, plots } };
  }

  #factsOf(subject: WireText): { isSilent: boolean; facts: [label: string, value: string][] } {
    const { table } = this.#census, id = table.find(subject), now = this.#clock.elapsed();
    if (id === NOT_FOUND) {
      return { isSilent: false, facts: [["Last heard", "not since the start"]] };
    }
    const isSilent = table.isSilent(id, now);
    const perSecond = isSilent ? table.usualRate(id) : table.rate(id, now);
    return {
      isSilent,
      facts: [
        ["Last heard", heardText(table.quietMs(id, now))],
        [isSilent ? "Rate until then" : "Rate", perSecond > 0 ? rate(perSecond) : "–"],
        ["Messages", count(table.messages(id))],
      ],
    };
  }
}

function shown(payload: Payload): { text: string; size: string } {
  return { text: textOf(payload), size: bytes(payload.size) };
}
