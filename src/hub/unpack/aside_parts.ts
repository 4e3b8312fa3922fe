// How a message that `skerry unpack` sets aside is laid out at the hub, with no byte of it lost.
import { encodeHeaders } from "../../core/message/headers.ts";
import { fromWire, printable, toWire } from "../../core/message/text.ts";
import { type Entry, NO_BYTES } from "../../services/uplink/forward/entry.ts";
import type { AsidePart } from "./hub_state.ts";

const MAX_EXPLANATION_LENGTH = 150;
/** JetStream refuses a larger header block. */
const MAX_HEADER_BYTES = 65_535;

export type Refused = Pick<Entry, "subject" | "headers" | "payload" | "time">;

/** The plainest layout that the hub can take. `parcel`, which brought the message, always fits. */
export function asideParts(
  { subject, headers, payload, time }: Refused,
  reason: string,
  parcel: Uint8Array,
  maxPayload: number,
): AsidePart[] {
  const explain = (text: string): string => printable(text).slice(0, MAX_EXPLANATION_LENGTH);
  const shown = explain(fromWire(subject));
  const summary = { "Skerry-Subject": shown, "Skerry-Reason": explain(reason) };
  // Its own headers are wrapped, or the stream would act on them, and might refuse them again.
  const description = encodeHeaders({
    ...summary,
    "Skerry-Time": time === undefined ? [] : new Date(time).toISOString(),
    "Skerry-Subject-Base64": toWire(shown) === subject ? [] : btoa(subject),
    "Skerry-Headers-Base64": headers.length === 0 ? [] : headers.toBase64(),
  });
  const about = { suffix: ".about", payload: NO_BYTES };
  const wholeParcel = { suffix: "", payload: parcel };
  const layouts: AsidePart[][] = [
    [{ suffix: "", payload, headers: description }],
    [{ suffix: "", payload }, { ...about, headers: description }],
    [wholeParcel, { ...about, headers: encodeHeaders({ ...summary, "Skerry-Kept": "parcel" }) }],
  ];
  const fits = ({ payload, headers = NO_BYTES }: AsidePart): boolean =>
    headers.length <= MAX_HEADER_BYTES && headers.length + payload.length <= maxPayload;
  return layouts.find((parts) => parts.every(fits)) ?? [wholeParcel];
}
