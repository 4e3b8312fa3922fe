// Inputs are wire text: one character for each byte.

const MAX_INPUT_BYTES = 64 << 10;
const EDGES = ["\0", "\x01", "\x7f", "\x80", "\xff", "\0\0\0\0", "\xff\xff\xff\xff", "\0\0\x20\0"];

/** Makes one change or a few. `words` are pieces that mean something to the parser. */
export function mutate(random, input, words = EDGES) {
  const { below, oneIn, pick } = random;
  do {
    const at = below(input.length + 1), size = 1 + below(oneIn(4) ? 120 : 4);
    const put = (text, over = 0) => input.slice(0, at) + text + input.slice(at + over);
    const overwrite = (text) => put(text, text.length);
    const byte = (value) => String.fromCharCode(value & 255), here = input.charCodeAt(at);
    const elsewhere = () => input.substr(below(input.length), size);
    input = pick([
      () => overwrite(byte(here ^ 1 << below(8))),
      () => overwrite(byte(here + pick([-1, 1]))),
      () => overwrite(byte(below(256))),
      () => overwrite(pick(EDGES)),
      () => overwrite(pick(words)),
      () => overwrite(elsewhere()),
      () => put(pick(words)),
      () => put(elsewhere()),
      () => put("", size),
      () => input.slice(0, at),
      // Now and then a long run, which shows a cost that grows faster than the input.
      () => put(input.substr(at, size).repeat(below(oneIn(200) ? 20_000 : 8))),
    ])().slice(0, MAX_INPUT_BYTES);
  } while (oneIn(3));
  return input;
}
