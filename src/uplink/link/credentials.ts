// The fields of CONNECT that prove who the relay is. No error here quotes a secret.
import { Buffer } from "node:buffer";
import { describe, RelayError } from "../../protocol/errors.ts";
import type { HubAddress } from "./hub_address.ts";

export interface Login {
  readonly user?: string;
  readonly password?: string;
  /** A user's nkey seed. */
  readonly nkey?: string;
  readonly credsFile?: string;
}

const BASE32 = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
const USER_SEED = /^SU[A-Z2-7]{56}$/;
const USER_KEY_PREFIX = 20 << 3;
/** What turns a bare Ed25519 seed into a PKCS #8 key. */
const PKCS8_PREFIX = Buffer.from("302e020100300506032b657004220420", "hex");

export function isUserSeed(text: string): boolean {
  if (!USER_SEED.test(text)) return false;
  const bytes = fromBase32(text);
  return crc16(bytes.subarray(0, -2)) === bytes.readUInt16LE(bytes.length - 2);
}

/** A `.creds` file is read for each attempt, so that a renewed one needs no restart. */
export async function proveIdentity(
  login: Login,
  address: HubAddress,
  nonce: string,
): Promise<Record<string, string | undefined>> {
  if (login.credsFile) {
    const { jwt, seed } = await readCreds(login.credsFile);
    return { jwt, sig: (await signNonce(seed, nonce)).sig };
  }
  if (login.nkey) return await signNonce(login.nkey, nonce);
  const { user, password } = address.user ? address : login;
  return { user, pass: password };
}

export async function readCreds(path: string): Promise<{ jwt: string; seed: string }> {
  const text = await readOptionFile("credsFile", path);
  const jwt = /BEGIN NATS USER JWT-+\s+([\w.=-]+)/.exec(text)?.[1];
  const seed = /BEGIN USER NKEY SEED-+\s+(\w+)/.exec(text)?.[1];
  if (jwt && seed && isUserSeed(seed)) return { jwt, seed };
  throw badFile("credsFile", "give a NATS .creds file, which holds a user's JWT and nkey seed");
}

export async function readCaCertificates(path: string): Promise<string> {
  const text = await readOptionFile("tls.caFile", path);
  if (text.includes("-----BEGIN CERTIFICATE-----")) return text;
  throw badFile("tls.caFile", "give a file of certificates in PEM form");
}

function readOptionFile(option: string, path: string): Promise<string> {
  return Deno.readTextFile(path).catch((error) => {
    // The system's message ends in the path, which may be the secret itself, given by mistake.
    throw badFile(option, `the file cannot be read: ${describe(error).split(/: readfile| "/)[0]}`);
  });
}

function badFile(option: string, remedy: string): RelayError {
  return new RelayError("invalid_options", `Option uplink.${option}: ${remedy}`);
}

async function signNonce(seed: string, nonce: string): Promise<{ nkey: string; sig: string }> {
  // A JSON nonce could be the claims of a token that the peer wants signed.
  if (nonce.startsWith("{")) {
    throw new RelayError("auth_failed", "The hub asks for a signature on something not a nonce");
  }
  const { createPrivateKey, createPublicKey, sign } = await import("node:crypto");
  const der = Buffer.concat([PKCS8_PREFIX, fromBase32(seed).subarray(2, -2)]);
  const key = createPrivateKey({ key: der, format: "der", type: "pkcs8" });
  const nkey = Buffer.alloc(35);
  nkey[0] = USER_KEY_PREFIX;
  nkey.set(createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32), 1);
  nkey.writeUInt16LE(crc16(nkey.subarray(0, -2)), 33);
  return { nkey: toBase32(nkey), sig: sign(null, Buffer.from(nonce), key).toString("base64url") };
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
