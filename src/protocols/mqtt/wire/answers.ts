// The relay's packets, but for PUBLISH.
import { Block } from "../../../core/message/block.ts";
import type { WireText } from "../../../core/message/text.ts";
import { PACKET, PROPERTY, REASON, V31, V5 } from "./codes.ts";
import { MAX_ALIASES } from "./publishes.ts";
import { putField, putLong, putShort, putVarint } from "./writer.ts";

/** How many messages with QoS 1 or 2 a version 5 client may have unacknowledged. */
export const RECEIVE_MAXIMUM = 1024;
export const MAX_ACK_BYTES = 5;

/** The refusals that versions before 5 have a code for. */
const RETURN_CODES: Record<number, number> = {
  [REASON.UNSUPPORTED_VERSION]: 1,
  [REASON.BAD_CLIENT_ID]: 2,
  [REASON.SERVER_BUSY]: 3,
  [REASON.QUOTA_EXCEEDED]: 3,
  [REASON.NOT_AUTHORIZED]: 5,
};

const scratch = new Block(128);

export const PINGRESP: Uint8Array = Uint8Array.of(PACKET.PINGRESP, 0);

/** What a CONNACK tells a version 5 client, where that differs from what it asked. */
export interface Welcome {
  readonly hasSession: boolean;
  readonly maxPacketBytes: number;
  readonly clientId?: WireText;
  readonly expiryS?: number;
  readonly keepAliveS?: number;
}

export function encodeConnack(version: number, welcome: Welcome): Uint8Array {
  const { maxPacketBytes, clientId, expiryS, keepAliveS } = welcome;
  const hasSession = welcome.hasSession && version !== V31 ? 1 : 0;
  if (version !== V5) return Uint8Array.of(PACKET.CONNACK, 2, hasSession, 0);
  // It stays under 128 bytes, so both lengths take one byte.
  const block = new Block(128);
  block.putBytes(Uint8Array.of(PACKET.CONNACK, 0, hasSession, 0, 0));
  const put = <T>(id: number, write: (block: Block, value: T) => void, value?: T): void => {
    if (value === undefined) return;
    block.putByte(id);
    write(block, value);
  };
  put(PROPERTY.TOPIC_ALIAS_MAXIMUM, putShort, MAX_ALIASES);
  put(PROPERTY.RECEIVE_MAXIMUM, putShort, RECEIVE_MAXIMUM);
  put(PROPERTY.MAXIMUM_PACKET_SIZE, putLong, maxPacketBytes);
  put(PROPERTY.ASSIGNED_CLIENT_ID, putField, clientId);
  put(PROPERTY.SESSION_EXPIRY, putLong, expiryS);
  put(PROPERTY.SERVER_KEEP_ALIVE, putShort, keepAliveS);
  block.bytes[1] = block.length - 2;
  block.bytes[4] = block.length - 5;
  return block.view();
}

/** The last packet for a client that is closed, if its version has one for that reason. */
export function encodeFarewell(version: number, reason: number, isWelcomed: boolean): Uint8Array {
  if (version === V5) {
    return new Uint8Array(
      isWelcomed ? [PACKET.DISCONNECT, 1, reason] : [PACKET.CONNACK, 3, 0, reason, 0],
    );
  }
  const code = version === 0 || isWelcomed ? undefined : RETURN_CODES[reason];
  return new Uint8Array(code ? [PACKET.CONNACK, 2, 0, code] : []);
}

/** A SUBACK or an UNSUBACK, with a reason for each filter. It is borrowed until the next call. */
export function encodeVerdicts(
  type: number,
  version: number,
  id: number,
  reasons: readonly number[],
): Uint8Array {
  const older = type === PACKET.SUBACK ? reasons.map((each) => Math.min(each, 0x80)) : [];
  const rest = version === V5 ? [0, ...reasons] : older, block = scratch;
  block.length = 0;
  block.grow(7 + rest.length);
  block.putByte(type);
  putVarint(block, 2 + rest.length);
  putShort(block, id);
  for (const byte of rest) block.putByte(byte);
  return block.view();
}

/** A PUBACK, PUBREC, PUBREL or PUBCOMP. Only version 5 may be given a reason. */
export function putAck(block: Block, type: number, id: number, reason: number): void {
  block.words.setInt32(block.length, type << 24 | (reason === 0 ? 2 : 3) << 16 | id);
  block.length += 4;
  if (reason !== 0) block.putByte(reason);
}
