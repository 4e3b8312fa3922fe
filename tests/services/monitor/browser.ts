import { assertEquals } from "../../support/assert.ts";

export const sees = (page, selector, hasText?) =>
  page.locator(selector, { hasText }).first().waitFor();

/** Opens the dashboard. When it is closed, a script's error or a foreign request fails the test. */
export async function open(browser, { monitorUrl }, hash = "", options = {}) {
  const page = await browser.newPage({ timezoneId: "UTC", ...options }), faults = [];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (entry) => /Content Security/.test(entry.text()) && faults.push(entry.text()));
  page.on("request", (r) => r.url().startsWith(monitorUrl) || faults.push(r.url()));
  // A plot is a canvas, so its labels can be read only as they are drawn.
  await page.addInitScript(() => {
    const { prototype } = CanvasRenderingContext2D, { fillText, clearRect } = prototype;
    prototype.clearRect = function (...args) {
      this.canvas.labels = [];
      clearRect.apply(this, args);
    };
    prototype.fillText = function (text, ...args) {
      this.canvas.labels?.push(text);
      fillText.call(this, text, ...args);
    };
  });
  await page.goto(`${monitorUrl}/${hash}`);
  return Object.assign(page, {
    async [Symbol.asyncDispose]() {
      await page.close();
      assertEquals(faults, []);
    },
  });
}

export function labelsOf(page, selector) {
  return page.locator(`${selector} canvas`).first().evaluate(({ labels }) => labels);
}

/** Does at once what the page would do within two seconds. */
export function refresh(page) {
  return page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
}

export function fitsWidth(page) {
  return page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);
}
