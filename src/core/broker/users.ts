import { IMPORTED_REPLIES, SubjectRule, withReplies } from "../message/subject_rule.ts";
import { type PasswordChecker, RELOAD } from "./password_checker.ts";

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
}

export interface UserSettings {
  readonly user?: string;
  readonly password?: string;
  readonly token?: string;
  readonly nkey?: string;
  readonly permissions?: { readonly publish?: RuleSettings; readonly subscribe?: RuleSettings };
}

/** Who a client proved to be. With no rule, everything is allowed. */
export interface User {
  /** Never a secret, so a token's user has none unless it was given one. */
  readonly name: string | undefined;
  readonly publish: SubjectRule | undefined;
  readonly subscribe: SubjectRule | undefined;
}

type Verdict = User | undefined | Promise<User | undefined>;

export const ANYONE: User = { name: undefined, publish: undefined, subscribe: undefined };

/** Whom a connection acts as until it is admitted. It may do nothing. */
export const STRANGER: User = {
  name: undefined,
  publish: new SubjectRule([]),
  subscribe: new SubjectRule([]),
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
  /** A hash to check for an unknown name, so that time does not tell which names exist. */
  #decoy = "";

  constructor(users: readonly UserSettings[], checker: PasswordChecker) {
    this.#checker = checker;
    for (const { user: name, password, token, nkey, permissions } of users) {
      const user: User = {
        name: name ?? nkey,
        publish: permissions?.publish &&
          new SubjectRule(
            withReplies(permissions.publish.allow, [IMPORTED_REPLIES]),
            permissions.publish.deny,
          ),
        subscribe: permissions?.subscribe &&
          new SubjectRule(permissions.subscribe.allow, permissions.subscribe.deny),
      };
      if (nkey) this.#byKey.set(nkey, user);
      else if (token) this.#byTokenDigest.set(digest(token), user);
      else this.#byName.set(name!, { user, password: password! });
      if (password && isBcryptHash(password)) this.#decoy = password;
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
  identify(credentials: Credentials, asker: string): Verdict {
    const { key = "", provesKey, token = "", user: name, password: pass = "" } = credentials;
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

/** Keyed for each process, so that how far two digests agree says nothing about the secrets. */
const DIGEST_KEY = crypto.randomUUID();

function digest(secret: string): string {
  const { createHmac } = process.getBuiltinModule("node:crypto");
  return createHmac("sha256", DIGEST_KEY).update(secret).digest("base64");
}
