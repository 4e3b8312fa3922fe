import * as v from "valibot";
import { isBcryptHash, type UserSettings } from "../../core/broker/users.ts";
import { isUserKey } from "../../protocols/nats/wire/nkey.ts";
import { filters, section, text } from "./values.ts";

/** Subjects that a user may and may not use. A deny wins. */
export interface SubjectRule {
  /** If given, only these are allowed. */
  allow?: string[];
  /** These are refused, and left out of what a wildcard subscription receives. */
  deny?: string[];
}

/** One user, known by a password, a token or an nkey. */
export interface UserOptions {
  /** The name that goes with the password. Beside a token or an nkey it is only a label. */
  user?: string;
  /** Plain, or a bcrypt hash. */
  password?: string;
  /** A secret that stands for both name and password. */
  token?: string;
  /** A public user key, which starts with U. */
  nkey?: string;
  /** By default the user may do everything. */
  permissions?: { publish?: SubjectRule; subscribe?: SubjectRule };
}

/** Who may connect. Give a token, or a user with a password, or a list of users. */
export interface AuthOptions {
  /** A secret that all clients share. */
  token?: string;
  /** The one user's name. */
  user?: string;
  /** That user's password, plain or as a bcrypt hash. */
  password?: string;
  /** Several users, each with permissions of its own. */
  users?: UserOptions[];
}

const rule = section({
  allow: v.optional(v.pipe(
    filters,
    v.minLength(1, 'an empty list is ambiguous. Leave it out to allow all, or deny [">"]'),
  )),
  deny: v.optional(filters),
});

const credentials = {
  token: v.optional(v.pipe(
    text,
    v.check((token) => !isBcryptHash(token), "only a password can be a bcrypt hash"),
  )),
  user: v.optional(text),
  password: v.optional(v.pipe(
    text,
    // Taken as plain text, a damaged hash would itself become the password.
    v.check(
      (password) => !/^\$2[a-z]?\$\d\d\$/.test(password) || isBcryptHash(password),
      "it starts like a bcrypt hash, but is not a whole one of 60 characters",
    ),
  )),
};

const user = v.pipe(
  section({
    ...credentials,
    nkey: v.optional(
      v.pipe(text, v.check(isUserKey, "give a public user key, which starts with U")),
    ),
    permissions: v.optional(section({ publish: v.optional(rule), subscribe: v.optional(rule) })),
  }),
  v.check(
    ({ user, password, token, nkey }) => isOneOf(password, token, nkey) && (!password || !!user),
    "give one of a token, an nkey, or both a user and a password",
  ),
);

const users = v.pipe(
  v.array(user, "give a list of users"),
  v.minLength(1, "give at least one user"),
  v.check((list) => {
    const keys = list.map(({ user, token, nkey }) => nkey ?? (token ? ` ${token}` : `:${user}`));
    return new Set(keys).size === keys.length;
  }, "two users have the same name, token or nkey"),
);

export const authSchema = v.pipe(
  section({ ...credentials, users: v.optional(users) }),
  v.check(
    ({ token, user, password, users }) => isOneOf(token, user, users) && !user === !password,
    "give either a token, or both a user and a password, or a list of users",
  ),
  v.transform((auth): UserSettings[] => auth.users ?? [auth]),
);

function isOneOf(...values: unknown[]): boolean {
  return values.filter((value) => value !== undefined).length === 1;
}
