// The fields of CONNECT that prove who is calling.
import { FileError, readOptionFile } from "../../../io/transport/option_file.ts";
import { isUserSeed, signNonce } from "../wire/nkey.ts";

export interface Login {
  readonly token?: string;
  readonly user?: string;
  readonly password?: string;
  readonly nkeySeed?: string;
  readonly credsFile?: string;
  readonly jwt?: string;
}

/** Adds what is in `credsFile`. Call it for each attempt, so that a renewal needs no restart. */
export async function loadCreds<L extends Login>(login: L): Promise<L> {
  if (login.credsFile === undefined) return login;
  const text = await readOptionFile("credsFile", login.credsFile);
  const jwt = /BEGIN NATS USER JWT-+\s+([\w.=-]+)/.exec(text)?.[1];
  const nkeySeed = text.split(/\W+/).find(isUserSeed);
  if (jwt && nkeySeed) return { ...login, jwt, nkeySeed };
  throw new FileError("credsFile", "give a NATS .creds file, with a user's JWT and nkey seed");
}

export function loginFields(login: Login, nonce: unknown): Record<string, string | undefined> {
  const { token, user, password, nkeySeed, jwt } = login;
  const proof = nkeySeed && typeof nonce === "string" ? signNonce(nkeySeed, nonce) : undefined;
  const nkey = jwt ? undefined : proof?.nkey;
  return { auth_token: token, user, pass: password, jwt, nkey, sig: proof?.sig };
}
