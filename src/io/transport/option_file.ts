// The files of secrets that options name. No error quotes a path, which may be the secret itself.
import { describeWithoutPath, RelayError } from "../../core/message/errors.ts";

export class FileError extends RelayError {
  /** Such as `tls.caFile`. */
  readonly option: string;
  readonly remedy: string;

  constructor(option: string, remedy: string, message: string = `${option}: ${remedy}`) {
    super("invalid_options", message);
    this.option = option;
    this.remedy = remedy;
  }
}

export function readOptionFile(option: string, path: string): Promise<string> {
  return Deno.readTextFile(path).catch((error) => {
    const why = describeWithoutPath(error);
    throw new FileError(option, `the file cannot be read: ${why}`, `cannot read ${option}: ${why}`);
  });
}
