import { startPasswordWorker } from "../../server/password_worker.ts";

/** At the usual cost this is several seconds of work, longer than clients wait. */
export const MAX_WAITING = 64;

/** Asks for clients that are already in, one at a time. It is never turned away. */
export const RELOAD = "reload";

interface Check extends PromiseWithResolvers<boolean> {
  readonly password: string;
  readonly hash: string;
}

/**
 * Checks bcrypt passwords on another thread, since each blocks for a tenth of a second or so. Those
 * who ask take turns, so that a flood from one address neither delays nor shuts out the others.
 */
export class PasswordChecker {
  #worker: Worker | undefined;
  #running: Check | undefined;
  /** By asker, in the order of their turns. No list is empty. */
  readonly #waiting = new Map<string, Check[]>();
  /** By hash and digest: checks that succeeded, so that a reconnect is free. */
  readonly #right = new Set<string>();
  /** Shared by one asker's equal checks, so that many clients of one user cost one. */
  readonly #underWay = new Map<string, Promise<boolean>>();

  isKnown(hash: string, digest: string): boolean {
    return this.#right.has(hash + digest);
  }

  /** Rejects if too many are waiting, and `asker` has the most of them. */
  check(password: string, hash: string, digest: string, asker: string): boolean | Promise<boolean> {
    if (this.isKnown(hash, digest)) return true;
    const key = hash + digest, askersKey = key + asker;
    let result = this.#underWay.get(askersKey);
    if (!result) {
      result = this.#enqueue({ password, hash, ...Promise.withResolvers<boolean>() }, asker)
        .then((isRight) => {
          // bcrypt reads 72 bytes, so longer ones would be endless right answers to remember.
          if (isRight && new Blob([password]).size <= 72) this.#right.add(key);
          return isRight;
        }).finally(() => this.#underWay.delete(askersKey));
      this.#underWay.set(askersKey, result);
    }
    return result;
  }

  close(): void {
    this.#stop("the relay is closing");
  }

  #enqueue(check: Check, asker: string): Promise<boolean> {
    this.#waiting.set(asker, [...this.#waiting.get(asker) ?? [], check]);
    const strangers = [...this.#waiting].filter(([name]) => name !== RELOAD);
    if (strangers.reduce((sum, [, checks]) => sum + checks.length, 0) > MAX_WAITING) {
      const [name, checks] = strangers.reduce((a, b) => b[1].length >= a[1].length ? b : a);
      checks.pop()!.reject(new Error(`${MAX_WAITING} passwords are waiting to be checked`));
      if (checks.length === 0) this.#waiting.delete(name);
    }
    if (!this.#running) this.#runNext();
    return check.promise;
  }

  #runNext(): void {
    const [turn] = this.#waiting;
    this.#running = turn?.[1].shift();
    if (!this.#running) return;
    this.#waiting.delete(turn[0]);
    if (turn[1].length > 0) this.#waiting.set(...turn);
    (this.#worker ??= this.#start()).postMessage([this.#running.password, this.#running.hash]);
  }

  #start(): Worker {
    const worker = startPasswordWorker();
    worker.onmessage = ({ data }) => {
      this.#running?.resolve(data);
      this.#runNext();
    };
    worker.onerror = (event) => {
      event.preventDefault();
      this.#stop(event.message);
    };
    return worker;
  }

  #stop(why: string): void {
    this.#worker?.terminate();
    for (const check of [this.#running, ...this.#waiting.values()].flat()) {
      check?.reject(new Error(why));
    }
    this.#worker = this.#running = undefined;
    this.#waiting.clear();
  }
}
