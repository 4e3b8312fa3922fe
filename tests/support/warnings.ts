/** Gathers what goes to `console.warn`, until the end of a `using` scope. */
export function captureWarnings() {
  const { warn } = console, lines = [];
  console.warn = (line) => lines.push(line);
  return { lines, [Symbol.dispose]: () => console.warn = warn };
}
