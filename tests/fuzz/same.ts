import { assertEquals } from "../support/assert.ts";

/** `assertEquals` for plain data with no NaN, quick enough to call millions of times. */
export function assertSame(actual, expected) {
  if (JSON.stringify(actual) !== JSON.stringify(expected)) assertEquals(actual, expected);
}
