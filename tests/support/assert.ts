// node:assert under the names of @std/assert, so that moving to it is a change to this file alone.
import nodeAssert from "node:assert/strict";

export const assert = (value, message?) => nodeAssert.ok(value, message ?? "Expected a true value");
export const assertFalse = (value, message?) => assert(!value, message ?? "Expected a false value");
export const assertEquals = nodeAssert.deepEqual;
export const assertNotEquals = nodeAssert.notDeepEqual;
export const assertStrictEquals = nodeAssert.equal;
export const assertMatch = nodeAssert.match;
export const assertNotMatch = nodeAssert.doesNotMatch;
export const fail = nodeAssert.fail;

export function assertStringIncludes(actual, expected, message?) {
  assert(actual.includes(expected), message ?? `Expected "${actual}" to contain "${expected}"`);
}

export function assertInstanceOf(actual, type, message?) {
  assert(actual instanceof type, message ?? `Expected a ${type.name}, not ${Deno.inspect(actual)}`);
}

function checked(error, type, includes) {
  if (type) assertInstanceOf(error, type);
  if (includes) assertStringIncludes(error.message, includes);
  return error;
}

export function assertThrows(run, type?, includes?) {
  try {
    run();
  } catch (error) {
    return checked(error, type, includes);
  }
  fail("Expected it to throw");
}

export function assertRejects(run, type?, includes?) {
  return run().then(() => fail("Expected it to reject"), (error) => checked(error, type, includes));
}
