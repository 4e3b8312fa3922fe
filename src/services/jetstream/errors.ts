// JetStream's errors. Clients go by the numbers, and some by the words, so both are nats-server's.
import { ApiError } from "../../protocols/nats/wire/refusal.ts";

export { ApiError };

export const badRequest = (errCode: number, why: string): ApiError =>
  new ApiError(400, errCode, why);
export const failure = (errCode: number, why: string): ApiError => new ApiError(500, errCode, why);

export const invalidJson = (why: string): ApiError => badRequest(10025, `invalid JSON: ${why}`);
export const invalidStream = (why: string): ApiError => failure(10052, why);
export const pedantic = (why: string): ApiError => badRequest(10157, `pedantic mode: ${why}`);
export const malformed = (): ApiError => badRequest(10003, "bad request");
export const sealed = (): ApiError => badRequest(10109, "invalid operation on sealed stream");
export const noStream = (): ApiError => new ApiError(404, 10059, "stream not found");
export const noConsumer = (): ApiError => new ApiError(404, 10014, "consumer not found");
export const storeFailed = (why: string): ApiError => new ApiError(503, 10077, why);

export function noReplicas(): ApiError {
  return failure(10074, "replicas > 1 not supported in non-clustered mode");
}

export function nameMismatch(): ApiError {
  return badRequest(10056, "stream name in subject does not match request");
}

export function outOfResources(option: string): ApiError {
  return new ApiError(503, 10023, `insufficient resources: remove something, or raise ${option}`);
}

/** What is wrong if the condition holds, with the number that JetStream has for it. */
export type Check = readonly [isWrong: unknown, errCode: number, why: string];

/** Throws a bad request for the first that is wrong. */
export function check(...checks: Check[]): void {
  for (const [isWrong, errCode, why] of checks) if (isWrong) throw badRequest(errCode, why);
}
