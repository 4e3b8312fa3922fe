import { statSync } from "node:fs";
import { delimiter, join } from "node:path";
import process from "node:process";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];
const HINT = "needs chromium on the PATH, or in CHROMIUM: apt-get install chromium";

const CHROMIUM = Deno.env.get("CHROMIUM") ?? (Deno.env.get("PATH") ?? "").split(delimiter)
  .flatMap((folder) => NAMES.map((name) => join(folder, name)))
  .find((path) => statSync(path, { throwIfNoEntry: false })?.isFile());

/** The browser talks to the test's servers on 127.0.0.1, and looks up no other host. */
const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/**
 * A test that is given a Playwright `Browser`, headless, which is closed after it. Without Chromium
 * it is skipped by name, or fails when CI is set.
 */
export function chromiumTest(name, fn) {
  if (!CHROMIUM) {
    return Deno.test(`${name} (${HINT})`, { ignore: !Deno.env.get("CI") }, () => {
      throw new Error(`This test ${HINT}`);
    });
  }
  // Playwright keeps timers and pipes of its own past `close`, which would count as leaks.
  Deno.test(name, { sanitizeOps: false, sanitizeResources: false }, async (t) => {
    const { chromium } = await import("playwright-core");
    const browser = await chromium.launch({
      executablePath: CHROMIUM,
      args: FLAGS,
      // Chromium does not start as root with its sandbox on.
      chromiumSandbox: process.getuid?.() !== 0,
    });
    try {
      await fn(browser, t);
    } finally {
      await browser.close();
    }
  });
}
