// Usage: node drive_page.mjs CHROMIUM URL STEPS
// STEPS is a JSON list of [selector, file]. Prints what the page shows after each choice of a file.

import { createRequire } from "node:module";

const { chromium } = createRequire(new URL("../../examples/web/", import.meta.url))("playwright-core");
const [executablePath, url, steps] = process.argv.slice(2);
const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];

const browser = await chromium.launch({ executablePath, args });
try {
  const page = await browser.newPage();
  const [requests, views] = [[], []];
  page.on("request", (request) => requests.push(request.url()));
  await page.goto(url);
  await page.fill("#score", "0");
  await page.locator("#score").blur();
  for (const [selector, file] of JSON.parse(steps)) {
    await page.locator("#status").evaluate((status) => status.replaceChildren());
    await page.setInputFiles(selector, file);
    const status = await page.getByText(/^(Found|Failed)/).textContent({ timeout: 120_000 });
    const rows = await page
      .locator("tbody tr:visible")
      .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent)));
    views.push({ status, rows });
  }
  console.log(JSON.stringify({ requests, views }));
} finally {
  await browser.close();
}
