/** At the usual cost this is several seconds of work, longer than clients wait. */
const MAX_WAITING = 64;

/** Checks bcrypt passwords on another thread, since each blocks for a tenth of a second or so. */
export class PasswordChecker {
  #worker: Worker | undefined;
  readonly #waiting: PromiseWithResolvers<boolean>[] = [];
  /** By hash and digest: checks under way, and those that succeeded, so a reconnect is free. */
  readonly #known = new Map<string, Promise<boolean>>();

  check(password: string, hash: string, passwordDigest: string): Promise<boolean> {
    // bcrypt reads 72 bytes, so longer ones would be endless right answers to remember.
    const key = hash + passwordDigest, keepsSuccess = new Blob([password]).size <= 72;
    let result = this.#known.get(key);
    if (!result) {
      this.#known.set(key, result = this.#ask(password, hash));
      result.catch(() => false).then((right) => (right && keepsSuccess) || this.#known.delete(key));
    }
    return result;
  }

  close(): void {
    this.#stop("the relay is closing");
  }

  #ask(password: string, hash: string): Promise<boolean> {
    if (this.#waiting.length >= MAX_WAITING) {
      return Promise.reject(new Error(`${MAX_WAITING} passwords are waiting to be checked`));
    }
    const answer = Promise.withResolvers<boolean>();
    (this.#worker ??= this.#start()).postMessage([password, hash]);
    this.#waiting.push(answer);
    return answer.promise;
  }

  #start(): Worker {
    const worker = new Worker(new URL("./password_worker.ts", import.meta.url), { type: "module" });
    worker.onmessage = ({ data }) => this.#waiting.shift()?.resolve(data);
    worker.onerror = (event) => {
      event.preventDefault();
      this.#stop(event.message);
    };
    return worker;
  }

  #stop(why: string): void {
    this.#worker?.terminate();
    this.#worker = undefined;
    for (const answer of this.#waiting.splice(0)) answer.reject(new Error(why));
  }
}
