// The fields of CONNECT that prove who the relay is. No error here quotes a secret.
import { describeWithoutPath, RelayError } from "../../protocol/errors.ts";
import { isUserSeed, signNonce } from "../../protocol/nkey.ts";
import type { HubAddress } from "./hub_address.ts";

export interface Login {
  readonly user?: string;
  readonly password?: string;
  /** A user's nkey seed. */
  readonly nkeySeed?: string;
  readonly credsFile?: string;
}

/** A `.creds` file is read for each attempt, so that a renewed one needs no restart. */
export async function proveIdentity(
  login: Login,
  address: HubAddress,
  nonce: string,
): Promise<Record<string, string | undefined>> {
  if (login.credsFile) {
    const { jwt, seed } = await readCreds(login.credsFile);
    return { jwt, sig: signNonce(seed, nonce).sig };
  }
  if (login.nkeySeed) return signNonce(login.nkeySeed, nonce);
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
    throw badFile(option, `the file cannot be read: ${describeWithoutPath(error)}`);
  });
}

function badFile(option: string, remedy: string): RelayError {
  return new RelayError("invalid_options", `Option uplink.${option}: ${remedy}`);
}
