import process from "node:process";
import type { ConnectRequest } from "../protocol/handshake.ts";

export interface AuthSettings {
  readonly token?: string;
  readonly user?: string;
  readonly password?: string;
}

/** Whether `request` carries the credentials that `auth` asks for. */
export function isAuthorized(auth: AuthSettings, request: ConnectRequest): boolean {
  if (auth.token !== undefined) return sameSecret(auth.token, request.auth_token);
  const userMatches = sameSecret(auth.user, request.user);
  return sameSecret(auth.password, request.pass) && userMatches;
}

/** Compares digests, so that the time taken tells neither a prefix nor the length. */
function sameSecret(expected: string | undefined, given: string | undefined): boolean {
  const { createHash, timingSafeEqual } = process.getBuiltinModule("node:crypto");
  const digest = (text: string = ""): Uint8Array => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(expected), digest(given));
}
