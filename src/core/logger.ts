/** The variable parts of a log entry. */
export type LogFields = Record<string, string | number | boolean | undefined>;

/**
 * Where the parts of a relay report. `message` is a constant sentence, since repeats are limited
 * per message; anything that varies, and all of a user's text, goes in `fields`.
 */
export interface Logger {
  info(message: string, fields?: LogFields): void;
  warn(message: string, fields?: LogFields): void;
  error(message: string, fields?: LogFields): void;
}
