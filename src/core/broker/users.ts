import { IMPORTED_REPLIES, SubjectRule, withReplies } from "../message/subject_rule.ts";
import { type PasswordChecker, RELOAD } from "./password_checker.ts";
import type { ResponseRule } from "./responses.ts";

interface RuleSettings {
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
}

/** What a client offers to log in with. */
export interface Credentials {
  readonly token?: string;
  readonly user?: string;
  readonly password?: string;
  readonly key?: string;
  /** Whether it has shown that it holds the private half of `key`, which is then a valid one. */
  readonly provesKey?: () => boolean;
  /** Whether it offers a kind that the relay cannot check, and so is not without a login. */
  readonly hasOther?: boolean;
}

export interface UserSettings {
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  readonly nkey?: string;
  readonly certificate?: string;
  /** Whether it stands for the clients that give no login. */
  readonly isAnonymous?: boolean;
  readonly permissions?: {
    readonly publish?: RuleSettings;
    readonly subscribe?: RuleSettings;
    readonly allowResponses?: ResponseRule;
  };
}

/** Who a client proved to be. With no rule, everything is allowed. */
export interface User {
  /** Never a secret, so a token's user has none unless it was given one. */
  readonly name: string | undefined;
  readonly publish: SubjectRule | undefined;
  readonly subscribe: SubjectRule | undefined;
  /** Set if it may answer requests, whatever `publish` says. */
  readonly responses?: ResponseRule;
}

type Verdict = User | undefined | Promise<User | undefined>;

export const ANYONE: User = {
  name: undefined,
  publish: undefined,
  subscribe: undefined,
  responses: undefined,
};

/** Whom a connection acts as until it is admitted. It may do nothing. */
export const STRANGER: User = {
  name: undefined,
  publish: new SubjectRule([]),
  subscribe: new SubjectRule([]),
  responses: undefined,
};

export function isBcryptHash(text: string): boolean {
  return /^\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z0-9]{53}$/.test(text);
}

/** The users of a relay. Secrets are compared as digests, so time tells no prefix and no length. */
export class Users {
  readonly #checker: PasswordChecker;
  readonly #byName = new Map<string, { user: User; password: string }>();
  readonly #byTokenDigest = new Map<string, User>();
  readonly #byKey = new Map<string, User>();
  readonly #byCertificate = new Map<string, User>();
  readonly #all: (readonly [User, UserSettings])[] = [];
  #anonymous: User | undefined;
  /** A hash to check for an unknown name, so that time does not tell which names exist. */
  #decoy = "";

  constructor(users: readonly UserSettings[], checker: PasswordChecker) {
    this.#checker = checker;
    for (const settings of users) {
      const { user: name, password, token, nkey, certificate } = settings, user = toUser(settings);
      this.#all.push([user, settings]);
      if (settings.isAnonymous) this.#anonymous = user;
      else if (certificate) this.#byCertificate.set(certificate, user);
      else if (nkey) this.#byKey.set(nkey, user);
      else if (token) this.#byTokenDigest.set(digest(token), user);
      else this.#byName.set(name!, { user, password: password! });
      if (password && isBcryptHash(password)) this.#decoy = password;
    }
  }

  /** For a trace. "anonymous" stands for those with no login, unless a user has that name. */
  named(name: string): User | undefined {
    return this.#all.find(([user]) => user.name === name)?.[0] ??
      (name === "anonymous" ? this.#anonymous : undefined);
  }

  /** The `deny` list that a user's rule was made from. */
  deniedBy(rule: SubjectRule): readonly string[] | undefined {
    for (const [user, { permissions }] of this.#all) {
      if (user.publish === rule) return permissions?.publish?.deny ?? [];
      if (user.subscribe === rule) return permissions?.subscribe?.deny ?? [];
    }
  }

  get needsNonce(): boolean {
    return this.#byKey.size > 0;
  }

  /** Whether `identify` would have to run bcrypt for a client that is already in. */
  isSlowToJudge({ user: name = "", password: pass = "" }: Credentials): boolean {
    const hash = this.#byName.get(name)?.password ?? "";
    return isBcryptHash(hash) && !this.#checker.isKnown(hash, digest(pass));
  }

  /** Only a bcrypt password takes a promise, which rejects if too many are waiting. */
  identify(credentials: Credentials, asker: string, certificateNames?: readonly string[]): Verdict {
    const { key = "", provesKey, token = "", user: name, password: pass = "" } = credentials;
    if (!key && !token && !pass && !credentials.hasOther) {
      // Many devices send a name even when their certificate is their login.
      const known = certificateNames?.find((each) => this.#byCertificate.has(each));
      if (known) return this.#byCertificate.get(known);
      if (!name) return this.#anonymous;
    }
    if (this.#byKey.has(key)) return provesKey?.() ? this.#byKey.get(key) : undefined;
    const tokenUser = this.#byTokenDigest.get(digest(token));
    if (tokenUser || !name) return tokenUser;
    const decoy = asker === RELOAD ? "" : this.#decoy;
    const { user, password } = this.#byName.get(name) ?? { password: decoy };
    if (!isBcryptHash(password)) return digest(password) === digest(pass) ? user : undefined;
    const isRight = this.#checker.check(pass, password, digest(pass), asker);
    const verdict = (isRight: boolean): User | undefined => isRight ? user : undefined;
    return isRight instanceof Promise ? isRight.then(verdict) : verdict(isRight);
  }
}

function toUser({ user, nkey, certificate, permissions = {} }: UserSettings): User {
  const { subscribe, allowResponses: responses } = permissions;
  // As in nats-server, one who may respond may publish only what it is expressly allowed.
  const publish = responses
    ? { allow: permissions.publish?.allow ?? [], deny: permissions.publish?.deny }
    : permissions.publish;
  return {
    name: user ?? nkey ?? certificate,
    publish: publish &&
      new SubjectRule(withReplies(publish.allow, [IMPORTED_REPLIES]), publish.deny),
    subscribe: subscribe && new SubjectRule(subscribe.allow, subscribe.deny),
    responses,
  };
}

/** Keyed for each process, so that how far two digests agree says nothing about the secrets. */
const DIGEST_KEY = crypto.randomUUID();

function digest(secret: string): string {
  const { createHmac } = process.getBuiltinModule("node:crypto");
  return createHmac("sha256", DIGEST_KEY).update(secret).digest("base64");
}
