import { Connection } from "../../core/broker/connection.ts";
import type { LogFields, Logger } from "../../core/logger.ts";
import { describe, RelayError } from "../../core/message/errors.ts";
import type { Run } from "../../core/message/message_list.ts";
import type { MessageView } from "../../core/message/message_view.ts";
import { matches } from "../../core/message/subject.ts";
import { fromWire, utf8Decoder, type WireText } from "../../core/message/text.ts";
import type { Origin } from "../../core/registry/origin.ts";
import type { Destination, Tap } from "../../core/registry/route.ts";
import type { Directory } from "../../io/storage/directory.ts";
import { unlessMissing } from "../../io/storage/disk.ts";
import { Serial } from "../../log/serial.ts";
import { ADMIN_PREFIX, PASS_NAME } from "../../protocols/nats/wire/admin.ts";
import type { Answers } from "./answers.ts";

const MAX_REQUEST_BYTES = 16 << 10;
/** Requests that wait for their turn, and again those whose pass is being looked for. */
export const MAX_WAITING = 16;

/** Those being looked for, by any service. */
const passesInHand = new Set<string>();

export interface AdminRequest {
  /** What follows the handler's prefix in the subject. */
  readonly name: string;
  readonly body: Record<string, unknown>;
  /** Who asks, for the relay's output. */
  readonly by: LogFields;
  /** Whether it is no administrator, and was let in only by `welcomes`. */
  readonly isGuest: boolean;
}

type Handler = (request: AdminRequest) => Promise<object>;

/** Serves the requests that mend or examine a relay, one at a time, to those who may ask. */
export class AdminService implements Tap {
  readonly filters = [`${ADMIN_PREFIX}>` as WireText];
  /** Who may ask though it is no administrator. */
  welcomes: ((origin: Connection) => boolean) | undefined = undefined;

  readonly #handlers = new Map<string, Handler>();
  readonly #answers: Answers;
  readonly #logger: Logger;
  readonly #dataDir: Directory | undefined;
  readonly #turns = new Serial();
  readonly #running = new Set<Promise<void>>();
  /** Apart, so that those who may not ask cannot crowd out those who may. */
  readonly #counts = { waiting: 0, passes: 0 };
  #closing = false;

  constructor(answers: Answers, logger: Logger, dataDir: Directory | undefined) {
    this.#answers = answers;
    this.#logger = logger;
    this.#dataDir = dataDir;
  }

  /** A `subject` that ends in a dot is a prefix. */
  handle(subject: string, handler: Handler): void {
    this.#handlers.set(subject, handler);
  }

  select(subject: WireText): object | undefined {
    // A trace needs no log, so the relay serves it apart.
    return subject.startsWith(ADMIN_PREFIX) && subject !== `${ADMIN_PREFIX}TRACE`
      ? this
      : undefined;
  }

  describe(): Destination[] {
    return [{ kind: "Service", name: "Maintenance", detail: "The relay answers an administrator" }];
  }

  /** The hub cannot ask, and neither can a stream or a consumer that was aimed at these subjects. */
  deliver(run: Run, _: object, origin: Origin): boolean {
    if (!(origin instanceof Connection) || this.#closing) return false;
    for (let i = run.from; i < run.to; i++) this.#take(run.messages.at(i), origin);
    return true;
  }

  async close(): Promise<void> {
    this.#closing = true;
    await Promise.all(this.#running);
  }

  #take(message: MessageView, origin: Connection): void {
    // Anyone can name such a subject for the reply of a service that has the permission.
    if (!message.hasReply) return;
    const asker = { origin, reply: message.reply() };
    const done = this.#serve(message.subject(), message.payload(), origin).then(
      (answer) => this.#answers.send(asker, JSON.stringify(answer)),
      (error) => this.#answers.refuse(asker, explain(error)),
    ).finally(() => this.#running.delete(done));
    this.#running.add(done);
  }

  /** `payload` is borrowed until the first `await`. */
  async #serve(wire: WireText, payload: Uint8Array, origin: Connection): Promise<object> {
    const { pass, ...body } = parseBody(payload), subject = fromWire(wire), by = origin.logFields;
    const isGuest = !isAdministrator(origin, wire) && !await this.#isPass(pass);
    if (isGuest && (pass !== undefined || !this.welcomes?.(origin))) {
      this.#logger.warn("Refused what a user may not do", { ...by, cause: subject });
      throw new RelayError(
        "permission_denied",
        pass === undefined
          ? `This needs a user whose permissions.publish.allow has "${ADMIN_PREFIX}>". On the ` +
            "relay's machine, give the command --data with the relay's data folder instead"
          : "The folder of --data is not the data folder of this relay",
      );
    }
    for (const [key, handler] of this.#handlers) {
      if (key.endsWith(".") ? !subject.startsWith(key) : subject !== key) continue;
      const run = (): Promise<object> => {
        if (this.#closing) throw new RelayError("closed", "The relay is shutting down");
        return handler({ name: subject.slice(key.length), body, by, isGuest });
      };
      return await this.#counted("waiting", () => this.#turns.run(run));
    }
    const why = "it forwards no log, or its release is older than the client's";
    throw new RelayError("no_such_log", `This relay does not serve ${subject}: ${why}`);
  }

  async #isPass(pass: unknown): Promise<boolean> {
    const folder = this.#dataDir;
    if (!folder || typeof pass !== "string" || !PASS_NAME.test(pass)) return false;
    // A subscriber to `>` sees the request too, so a pass is good for that one alone.
    if (passesInHand.has(pass)) return false;
    passesInHand.add(pass);
    return await this.#counted("passes", async () => {
      const isThere = await unlessMissing(folder.disk.size(folder.pathOf(pass))) !== undefined;
      if (isThere) await folder.remove(pass);
      return isThere;
    }).finally(() => passesInHand.delete(pass));
  }

  async #counted<T>(kind: "waiting" | "passes", task: () => Promise<T>): Promise<T> {
    if (this.#counts[kind] === MAX_WAITING) {
      throw new RelayError("buffer_full", "Too many such requests are waiting: try again later");
    }
    this.#counts[kind]++;
    try {
      return await task();
    } finally {
      this.#counts[kind]--;
    }
  }
}

/** The permission must be named. A `>`, or no rule at all, was never meant to let a device erase. */
function isAdministrator({ user, peer, protocol }: Connection, subject: WireText): boolean {
  if (peer.transport === "local" && protocol === "nats") return true;
  const allowed = user.publish?.narrow(">" as WireText) ?? [];
  return allowed.some((filter) => filter.startsWith(ADMIN_PREFIX) && matches(filter, subject));
}

function parseBody(payload: Uint8Array): Record<string, unknown> {
  try {
    const value = payload.length <= MAX_REQUEST_BYTES && JSON.parse(utf8Decoder.decode(payload));
    if (typeof value === "object" && value !== null && !Array.isArray(value)) return value;
  } catch { /* Refused below. */ }
  const remedy = `send a JSON object of up to ${MAX_REQUEST_BYTES} bytes`;
  throw new RelayError("invalid_options", `Invalid request: ${remedy}`);
}

function explain(error: unknown): RelayError {
  return error instanceof RelayError ? error : new RelayError("storage_failed", describe(error));
}
