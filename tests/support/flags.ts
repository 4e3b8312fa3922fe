import { InvalidArgumentError } from "commander";

/** Parses the value of a script's flag. */
export function wholeNumber(text) {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number of up to nine digits.");
}
