// Helpers that run the browser and `som`. tests/e2e/test_dashboard.py starts the server.

import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { after } from "node:test";

// The npm packages are installed in server/dashboard, which is not an ancestor of this directory.
const require = createRequire(new URL("../../server/dashboard/package.json", import.meta.url));
const { chromium } = require("playwright-core");

export const dashboardUrl = process.env.DASHBOARD_URL;

/** Runs `som` with the space-separated arguments in `command`, and returns its stdout. */
export const runSom = (command, input = "") =>
  execFileSync(process.env.SOM_BINARY, command.split(" "), {
    input,
    encoding: "utf8",
    stdio: "pipe",
  });

/** Opens a page in a new browser that resolves `hostNames` to loopback and no other host name. */
export async function openPage(hostNames = []) {
  const resolverRules = [
    ...hostNames.map((name) => `MAP ${name} 127.0.0.1`),
    "MAP * ~NOTFOUND",
    "EXCLUDE 127.0.0.1",
  ];
  const browser = await chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=${resolverRules}`,
    ],
  });
  after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1400, height: 1500 } });
  page.setDefaultTimeout(60_000);
  return page;
}
