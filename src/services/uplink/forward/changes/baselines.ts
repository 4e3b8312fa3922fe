import type { WireText } from "../../../../core/message/text.ts";
import type { Entry } from "../entry.ts";
import type { ChangeRule, Reading } from "./rule.ts";

/** A subject beyond either limit has no baseline, so all its readings are sent. */
export const MAX_SUBJECTS = 10_000;
const MAX_SUBJECT_BYTES = 512;

/** What was decided about one message. */
export interface Verdict {
  readonly offset: number;
  readonly subject: WireText;
  readonly isLeftOut: boolean;
  /** Its subject's baseline from then on. */
  baseline: Reading | undefined;
}

/**
 * The last reading sent on each subject, as of `offset`. Verdicts follow from this and the log
 * alone, so after any failure the same messages are left out as before it.
 */
export class Baselines {
  /** In a restored log: past this offset, the hub may have newer readings from its original. */
  staleAfter: number | undefined;
  offset = 0;
  readonly readings: Map<WireText, Reading> = new Map();
  /** Nobody knows which messages up to here the hub has. All are sent, and none is a baseline. */
  unsureUpTo = 0;
  /** The same for single subjects, after a message was set aside. */
  readonly unsure: Map<WireText, number> = new Map();

  /** Gives a function that judges the messages past `offset`, in order, and changes nothing here. */
  judge(rule: ChangeRule): (entry: Entry) => Verdict {
    const overlay = new Map<WireText, Reading | undefined>();
    let size = this.readings.size;
    return ({ offset, subject, payload, time, defect }) => {
      const last = overlay.has(subject) ? overlay.get(subject) : this.readings.get(subject);
      const hasRoom = last || (size < MAX_SUBJECTS && subject.length <= MAX_SUBJECT_BYTES);
      const isSure = offset > Math.max(this.unsureUpTo, this.unsure.get(subject) ?? 0);
      const reading = hasRoom && isSure && !defect ? rule.read(payload, time!) : undefined;
      if (reading && last && !rule.isNews(reading, last)) {
        return { offset, subject, isLeftOut: true, baseline: last };
      }
      size += Number(reading !== undefined) - Number(last !== undefined);
      if (reading || this.readings.has(subject)) overlay.set(subject, reading);
      else overlay.delete(subject);
      return { offset, subject, isLeftOut: false, baseline: reading };
    };
  }

  apply({ subject, baseline }: Verdict): void {
    if (baseline) this.readings.set(subject, baseline);
    else this.readings.delete(subject);
  }

  /** Starts again with none. The hub may have any of the messages up to `sentUpTo`. */
  discard(offset: number, sentUpTo: number): void {
    this.offset = offset;
    this.unsureUpTo = sentUpTo;
    this.readings.clear();
    this.unsure.clear();
  }
}
