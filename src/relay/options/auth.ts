import * as v from "valibot";
import { isBcryptHash, type UserSettings } from "../../core/broker/users.ts";
import { isUserKey } from "../../protocols/nats/wire/nkey.ts";
import {
  count,
  type Duration,
  duration,
  filters,
  flagOr,
  isObject,
  section,
  text,
} from "./values.ts";

/** Subjects that a user may and may not use. A deny wins. */
export interface SubjectRule {
  /** If given, only these are allowed. */
  allow?: string[];
  /** These are refused, and left out of what a wildcard subscription receives. */
  deny?: string[];
}

/** One user, known by a password, a token, an nkey or a client certificate. */
export interface UserOptions {
  /** The name that goes with the password. Beside any other login it is only a label. */
  user?: string;
  /** Plain, or a bcrypt hash. */
  password?: string;
  /** A secret that stands for both name and password. */
  token?: string;
  /** A public user key, which starts with U. */
  nkey?: string;
  /** The common name, or an alternative name, in its client certificate. It needs `tls.caFile`. */
  certificate?: string;
  /** By default the user may do everything. */
  permissions?: {
    publish?: SubjectRule;
    subscribe?: SubjectRule;
    /**
     * Lets it answer the requests that it receives, by default once each and within two minutes.
     * It may then publish nothing else that `publish.allow` does not list.
     */
    allowResponses?: boolean | { max?: number; expires?: Duration };
  };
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
  /** Lets in the clients that give no login. A wrong login is still refused. */
  anonymous?: Pick<UserOptions, "permissions">;
}

const rule = section({
  allow: v.optional(v.pipe(
    filters,
    v.minLength(1, 'an empty list is ambiguous. Leave it out to allow all, or deny [">"]'),
  )),
  deny: v.optional(filters),
});

const responseLimits = section({
  max: v.optional(count(1), 1),
  expires: v.optional(duration(), "2m"),
});
const responseFlag = flagOr("give true, false, or an object with max and expires");

const allowResponses = v.pipe(
  v.lazy((input) => isObject(input) ? responseLimits : responseFlag),
  v.transform((given) => {
    if (given === false) return undefined;
    const { max, expires } = given === true ? v.parse(responseLimits, {}) : given;
    return { max, expiresMs: expires };
  }),
);

const permissions = v.optional(section({
  publish: v.optional(rule),
  subscribe: v.optional(rule),
  allowResponses: v.optional(allowResponses),
}));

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
    certificate: v.optional(text),
    permissions,
  }),
  v.check(
    ({ user, password, token, nkey, certificate }) =>
      isOneOf(password, token, nkey, certificate) && (!password || !!user),
    "give one of a token, an nkey, a certificate, or both a user and a password",
  ),
);

const users = v.pipe(
  v.array(user, "give a list of users"),
  v.minLength(1, "give at least one user"),
  v.check((list) => {
    const keys = list.map(({ user, token, nkey, certificate }) =>
      nkey ?? (token ? ` ${token}` : certificate ? `=${certificate}` : `:${user}`)
    );
    return new Set(keys).size === keys.length;
  }, "two users have the same name, token, nkey or certificate"),
);

export const authSchema = v.pipe(
  section({
    ...credentials,
    users: v.optional(users),
    anonymous: v.optional(section({ permissions })),
  }),
  v.check(
    ({ token, user, password, users, anonymous }) =>
      isOneOf(token, user, users ?? (token || user ? undefined : anonymous)) && !user === !password,
    "give either a token, or both a user and a password, or a list of users",
  ),
  v.transform(({ anonymous, users, ...one }): UserSettings[] => [
    ...users ?? (one.token || one.user ? [one] : []),
    ...anonymous ? [{ ...anonymous, isAnonymous: true }] : [],
  ]),
);

/** Whether a client with no login may do everything. */
export function isOpenToAll(users: readonly UserSettings[] | undefined): boolean {
  return users?.some(({ isAnonymous, permissions }) =>
    isAnonymous && !Object.values(permissions ?? {}).some(Boolean)
  ) ?? true;
}

function isOneOf(...values: unknown[]): boolean {
  return values.filter((value) => value !== undefined).length === 1;
}
