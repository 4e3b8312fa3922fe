// Finding messages for the two kinds of get.
import type * as v from "valibot";
import { toWire } from "../../../core/message/text.ts";
import type { MessageIndex } from "../../../log/index/message_index.ts";
import { offsetAtTime, Search } from "../../../log/index/search.ts";
import * as json from "../json.ts";

export const getRequest = json.object({
  seq: json.unsigned,
  last_by_subj: json.text,
  next_by_subj: json.text,
  start_time: json.time,
  batch: json.unsigned,
  max_bytes: json.unsigned,
  multi_last: json.texts,
  up_to_seq: json.unsigned,
  up_to_time: json.time,
});

export type GetRequest = v.InferOutput<typeof getRequest>;

export function isEmpty(
  { seq, last_by_subj, next_by_subj, start_time, multi_last }: GetRequest,
): boolean {
  return !seq && !last_by_subj && !next_by_subj && !start_time && !multi_last;
}

export function contradictsItself(request: GetRequest): boolean {
  const { seq, last_by_subj: last, next_by_subj: next, start_time: time, multi_last: multi } =
    request;
  return Boolean(
    (last && (seq || time || next || multi || request.batch)) || (seq && time) || (next && multi) ||
      (request.up_to_seq && request.up_to_time),
  );
}

/** Where a request starts to look. */
export function startOf(index: MessageIndex, { seq = 0, start_time }: GetRequest): number {
  return start_time ? offsetAtTime(index, Date.parse(start_time)) : seq;
}

/** The offset of the one message that is asked for. There may be none there. */
export function findOne(index: MessageIndex, request: GetRequest): number {
  const { last_by_subj: last, next_by_subj: next } = request;
  if (last) return new Search(index, [toWire(last)]).newest();
  return next
    ? new Search(index, [toWire(next)]).next(startOf(index, request))
    : startOf(index, request);
}
