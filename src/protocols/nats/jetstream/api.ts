// What all the calls to a hub's JetStream share.
import { RelayError } from "../../../core/message/errors.ts";

/** What every answer from JetStream may hold. */
export interface Answer {
  error?: { err_code?: number; description?: string };
}

/** Any way to put a request to `$JS.API.<endpoint>`. */
export interface JetStreamApi {
  request(endpoint: string, body?: object, options?: { isOptional: boolean }): Promise<Answer>;
}

/** An error that JetStream answered with, and that may pass. */
export class JetStreamError extends RelayError {
  readonly errCode: number | undefined;

  constructor(doing: string, { error }: Answer) {
    super("server_error", `The hub refused ${doing}: ${error?.description} (${error?.err_code})`);
    this.errCode = error?.err_code;
  }
}

/** Throws the error in the answer, if it has one. `doing` completes "The hub refused …". */
export async function unlessRefused<A>(doing: string, request: Promise<Answer>): Promise<A> {
  const answer = await request;
  if (answer.error) throw new JetStreamError(doing, answer);
  return answer as A;
}

/** For `catch`, where JetStream's `errCode` only says that there is no such thing. */
export function noneIf(errCode: number): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof JetStreamError && error.errCode === errCode)) throw error;
  };
}
