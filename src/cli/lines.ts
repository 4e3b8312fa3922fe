import { Buffer } from "node:buffer";
import { RelayError } from "../../mod.ts";

const LF = 10, CR = 13;

/** Cuts `chunks` at each LF or CRLF. It works on bytes, so a line need not be UTF-8. */
export async function* linesOf(
  chunks: AsyncIterable<Uint8Array>,
  maxBytes: number,
): AsyncGenerator<Uint8Array> {
  let rest: Uint8Array = new Uint8Array(0), lineNumber = 1;
  function refuseAbove(limit: number, line: Uint8Array): Uint8Array {
    if (line.length <= limit) return line;
    throw new RelayError(
      "payload_too_large",
      `Line ${lineNumber} is longer than the server's limit of ${maxBytes} bytes. ` +
        "The lines before it were sent",
    );
  }
  for await (const chunk of chunks) {
    const bytes = rest.length > 0 ? Buffer.concat([rest, chunk]) : chunk;
    let start = 0;
    for (let end; (end = bytes.indexOf(LF, start)) >= 0; start = end + 1, lineNumber++) {
      yield refuseAbove(maxBytes, bytes.subarray(start, bytes[end - 1] === CR ? end - 1 : end));
    }
    // The extra byte may be the CR of a line end that is cut in two.
    rest = refuseAbove(maxBytes + 1, bytes.subarray(start));
  }
  if (rest.length > 0) yield refuseAbove(maxBytes, rest);
}
