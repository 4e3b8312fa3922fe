// The baselines as they are kept beside a log. docs/internals/forwarding.md has the layout.
import * as v from "valibot";
import { RelayError } from "../../../../core/message/errors.ts";
import type { WireText } from "../../../../core/message/text.ts";
import { Baselines } from "./baselines.ts";

export const NOTE = "changes";
const VERSION = 1;
/** Takes the place of baselines that no longer hold. */
export const NO_BASELINES = { version: VERSION };

const whole = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
const noteSchema = v.object({
  version: v.literal(VERSION),
  held: v.optional(v.object({
    rule: v.string(),
    offset: whole,
    unsureUpTo: whole,
    staleAfter: v.optional(whole),
    unsure: v.array(v.tuple([v.string(), whole])),
    readings: v.array(v.tuple([v.string(), v.union([v.number(), v.string()]), v.number()])),
  })),
});

/** `rule` stands for all the settings that the verdicts depend on. */
export function toNote(baselines: Baselines, rule: string): v.InferOutput<typeof noteSchema> {
  const { offset, unsureUpTo, staleAfter } = baselines;
  const readings = [...baselines.readings].map(
    ([subject, { value, time }]): [string, number | string, number] => [subject, value, time],
  );
  const unsure = [...baselines.unsure];
  const held = { rule, offset, unsureUpTo, unsure, readings };
  return { version: VERSION, held: staleAfter === undefined ? held : { ...held, staleAfter } };
}

/** The note for a restored log, if it needs another. The next start finds where its backlog ends. */
export function asRestored(note: unknown): unknown {
  if (!v.is(noteSchema, note) || !note.held) return undefined;
  return { ...note, held: { ...note.held, staleAfter: Number.MAX_SAFE_INTEGER } };
}

/** Undefined if it has none for `rule`. Throws if it is not understood. */
export function fromNote(note: unknown, rule: string): Baselines | undefined {
  if (note === undefined) return undefined;
  if (!v.is(noteSchema, note)) {
    throw new RelayError(
      "storage_failed",
      `The baselines of changesOnly are not of version ${VERSION}. Use the release that wrote them`,
    );
  }
  const { held } = note, baselines = new Baselines();
  if (held?.rule !== rule) return undefined;
  baselines.discard(held.offset, held.unsureUpTo);
  baselines.staleAfter = held.staleAfter;
  for (const [subject, upTo] of held.unsure) baselines.unsure.set(subject as WireText, upTo);
  for (const [subject, value, time] of held.readings) {
    baselines.readings.set(subject as WireText, { value, time });
  }
  return baselines;
}
