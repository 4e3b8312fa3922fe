import * as fc from "fast-check";

const tokens = (choices, minLength, maxLength) =>
  fc.array(fc.constantFrom(...choices), { minLength, maxLength });

/** Few enough that they often meet. */
export const subjects = tokens(["a", "b"], 1, 3).map((parts) => parts.join("."));
export const filters = fc.tuple(tokens(["a", "b", "*"], 0, 2), fc.constantFrom("a", "b", "*", ">"))
  .map((parts) => parts.flat().join("."));

export function naiveMatch(filter, subject) {
  const pattern = filter.replaceAll(".", "\\.").replaceAll("*", "[^.]+").replace(">", ".+");
  return new RegExp(`^${pattern}$`).test(subject);
}
