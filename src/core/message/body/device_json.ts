// Parses JSON as firmware prints it, with values such as `nan` that JSON does not have.

/** A string, which is matched only to be passed over, or a value without quotes, or none at all. */
const VALUE = /"[^"\\]*(?:\\[^][^"\\]*)*"?|([:,[])\s*([^\s"{}[\],:]+)(?=\s*[,}\]])|:(?=\s*[,}])/g;
const LITERALS = ["true", "false", "null"];

/** Gives undefined if the structure is broken. A value that JSON forbids becomes a string. */
export function parseDeviceJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch { /* Only such a body pays for the search below. */ }
  try {
    return JSON.parse(text.replace(VALUE, quote));
  } catch {
    return undefined;
  }
}

function quote(match: string, before?: string, value?: string): string {
  if (match === ":") return ':""';
  return value === undefined || LITERALS.includes(value) ? match : before + JSON.stringify(value);
}
