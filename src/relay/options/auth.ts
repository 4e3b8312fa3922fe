import * as v from "valibot";
import { section, text } from "./values.ts";

/** Who may connect. Give a token, or a user with a password. */
export interface AuthOptions {
  /** A secret that all clients share. */
  token?: string;
  /** The one user's name. */
  user?: string;
  /** That user's password. */
  password?: string;
}

export const authSchema = v.pipe(
  section({ token: v.optional(text), user: v.optional(text), password: v.optional(text) }),
  v.check(
    ({ token, user, password }) => token ? !user && !password : !!user && !!password,
    "give either a token, or both a user and a password",
  ),
);
