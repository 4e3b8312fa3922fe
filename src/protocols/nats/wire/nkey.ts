// NATS nkeys: Ed25519 keys spelled in base 32, with a prefix and a checksum.
import { Buffer } from "node:buffer";
import { RelayError } from "../../../core/message/errors.ts";

const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const USER_KEY_PREFIX = 20 << 3;
/** What turns a bare Ed25519 seed into a PKCS #8 key, and a bare public key into SPKI. */
const PKCS8_PREFIX = "302e020100300506032b657004220420", SPKI_PREFIX = "302a300506032b6570032100";

export function isUserSeed(text: string): boolean {
  return /^SU[A-Z2-7]{56}$/.test(text) && hasChecksum(fromBase32(text));
}

export function isUserKey(text: string): boolean {
  return /^U[A-Z2-7]{55}$/.test(text) && hasChecksum(fromBase32(text));
}

/** The fields of CONNECT that prove possession of `seed`. */
export function signNonce(seed: string, nonce: string): { nkey: string; sig: string } {
  // A JSON nonce could be the claims of a token that the peer wants signed.
  if (nonce.startsWith("{")) {
    throw new RelayError("auth_failed", "The server asks for a signature on something not a nonce");
  }
  const { createPrivateKey, createPublicKey, sign } = process.getBuiltinModule("node:crypto");
  const der = Buffer.concat([Buffer.from(PKCS8_PREFIX, "hex"), fromBase32(seed).subarray(2, -2)]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const nkey = Buffer.alloc(35);
  nkey[0] = USER_KEY_PREFIX;
  nkey.set(createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32), 1);
  nkey.writeUInt16LE(crc16(nkey.subarray(0, -2)), 33);
  return { nkey: toBase32(nkey), sig: sign(null, Buffer.from(nonce), key).toString("base64url") };
}

/** `nkey` must be valid. `sig` may be in either alphabet of base 64, as clients use both. */
export function verifyNonce(nkey: string, nonce: string, sig: string): boolean {
  const { createPublicKey, verify } = process.getBuiltinModule("node:crypto");
  const der = Buffer.concat([Buffer.from(SPKI_PREFIX, "hex"), fromBase32(nkey).subarray(1, -2)]);
  const key = createPublicKey({ key: der, format: "der", type: "spki" });
  const signature = Buffer.from(sig, "base64");
  return signature.length === 64 && verify(null, Buffer.from(nonce), key, signature);
}

function hasChecksum(bytes: Buffer): boolean {
  return crc16(bytes.subarray(0, -2)) === bytes.readUInt16LE(bytes.length - 2);
}

function fromBase32(text: string): Buffer {
  const bits = [...text].map((char) => BASE32.indexOf(char).toString(2).padStart(5, "0")).join("");
  return Buffer.from(bits.match(/.{8}/g)!.map((byte) => parseInt(byte, 2)));
}

/** `bytes` must be a multiple of five long. */
function toBase32(bytes: Uint8Array): string {
  const bits = [...bytes].map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return bits.match(/.{5}/g)!.map((digit) => BASE32[parseInt(digit, 2)]).join("");
}

/** CRC-16/XMODEM. */
function crc16(bytes: Uint8Array): number {
  let crc = 0;
  for (const byte of bytes) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc << 1 ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc;
}
