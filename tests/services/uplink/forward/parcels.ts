// Parcels as a relay would send them, for tests of `skerry unpack` that need many relays or odd ones.
import { Packer } from "../../../../src/core/message/batch/packer.ts";
import { encodeParcel } from "../../../../src/services/uplink/forward/parcel.ts";

/** `messages` are `[subject, payload, headers]`, and the first has the offset `offset`. */
export function sendParcel(hub, source, offset, ...messages) {
  const packer = new Packer();
  for (const message of messages) packer.add(...message);
  const runs = [{ offset, count: messages.length, time: 0 }];
  return hub.js.publish(`$SKERRY.PACKED.${source}`, encodeParcel([packer.pack("zstd")], runs));
}

export async function setAside(hub) {
  return (await hub.messages("SKERRY_UNPACK")).filter(({ subject }) => subject.includes(".ASIDE."));
}

/** Made by hand, it keeps parcels after they are unpacked, and lets them wait before. */
export const keepParcels = (hub, config = {}) =>
  hub.addStream({ name: "SKERRY_PACKED", subjects: ["$SKERRY.PACKED.>"], ...config });
