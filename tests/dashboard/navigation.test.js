// The tests share one page and run in order: each depends on the state left by the previous one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { dashboardUrl, openPage, runSom } from "./support.js";

const XSS_LABEL = "<img src=x onerror=alert(1)>";
const XSS_FEATURE = "</svg><script>alert(2)</script>";
const XSS_CATEGORY = "<img src=y onerror=alert(3)>";

/** Returns a CSV table with two clusters. `shift` is added to the first feature. */
function makeCsv(rowCount, shift = 0) {
  const lines = Array.from({ length: rowCount }, (_, i) => {
    const clusterCenter = 8 * (i % 2);
    return [
      clusterCenter + Math.sin(i) + shift,
      clusterCenter + Math.cos(1.7 * i),
      clusterCenter ? XSS_LABEL : "plain",
    ];
  });
  return [[XSS_FEATURE, "load", "kind"], ...lines].join("\n");
}

const page = await openPage();
const unexpectedEvents = [];
page.on("dialog", (dialog) => unexpectedEvents.push(dialog.message()));
page.on("pageerror", (error) => unexpectedEvents.push(error.message));
page.on(
  "request",
  (request) => request.url().startsWith(dashboardUrl) || unexpectedEvents.push(request.url()),
);
page.on(
  "console",
  (message) =>
    /Content Security|Trusted/.test(message.text()) && unexpectedEvents.push(message.text()),
);

const waitForText = (selector, hasText) =>
  page.locator(selector, { hasText }).first().waitFor({ state: "attached" });
const getStatText = (selector, label) =>
  page.locator(`${selector} dt:text-is("${label}") + dd`).textContent();

async function openView(tab, title = tab) {
  await page.getByRole("radio", { name: tab }).check();
  await waitForText("#view svg > title", title);
}

/** Clicks the polygon of `cell` in the plot at `selector`, and waits for that cell's details. */
async function clickCell(selector, cell, width) {
  const box = await page.locator(`${selector} polygon`).nth(cell).boundingBox();
  await page.mouse.click(box.x + 0.2 * box.width, box.y + 0.7 * box.height);
  await waitForText("#cell dd", new RegExp(`^${cell % width}, ${Math.floor(cell / width)}$`));
}

test("sign-in rejects an unknown token and accepts a read token", async () => {
  await page.goto(dashboardUrl);
  await page.getByLabel("Token").fill("unknown-0123456789abcdef");
  await page.keyboard.press("Enter");
  await page.getByText("Invalid token").waitFor();
  await page.getByLabel("Token").fill(process.env.READ_TOKEN);
  await page.keyboard.press("Enter");
  await page.getByText("No models yet").waitFor();
});

test("map and curve previews update during training", async () => {
  const longTrainingFlags = "--algorithm online --epochs 100000 --steps 10000000000";
  const job = runSom(
    `train pump - --label kind --grid 6x5 --detach ${longTrainingFlags}`,
    makeCsv(400),
  ).trim();
  for (const selector of ["#preview-map .map", "#preview-curve polyline"]) {
    const initialHtml = await page.locator(selector).evaluate((node) => node.outerHTML);
    await page.waitForFunction(
      ([selector, initialHtml]) =>
        (document.querySelector(selector)?.outerHTML ?? initialHtml) !== initialHtml,
      [selector, initialHtml],
    );
  }
  assert.match(await getStatText("#progress", "Epoch"), /^[1-9]\d* of 100000$/);
  runSom(`cancel ${job}`);
  await waitForText("#progress .badge", "cancelled");
});

test("every view renders for a trained model", async () => {
  runSom("train pump - --label kind --grid 7x6 --lattice hex", makeCsv(400));
  await waitForText("#summary", "7 × 6 hex");
  assert.ok(await page.locator("#training").isHidden());
  await openView("Hits");
  await openView("Errors");
  await openView("Curve", "Training curve");
  await openView("Clusters");
  await page.getByLabel("Number of clusters").fill("3");
  await page.keyboard.press("Enter");
  await page.locator("#cluster-summaries tr").nth(3).waitFor();
  await waitForText("#cluster-summaries", XSS_LABEL);
  await openView("Features", XSS_FEATURE);
  await page.getByLabel("Feature", { exact: true }).selectOption("load");
  await waitForText("#view svg > title", "load");
  await openView("U-matrix");
  await openView("Labels");
  await waitForText("#view text", XSS_LABEL);
});

test("clicking a cell shows its details", async () => {
  for (const cell of [0, 6, 7, 20, 41]) await clickCell("#view", cell, 7);

  const { cell, hits, load } = runSom("cells pump")
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(",").map(Number))
    .map(([cell, , , hits, , load]) => ({ cell, hits, load }))
    .find(({ hits, load }) => hits > 0 && load > 7);
  await clickCell("#view", cell, 7);
  assert.equal(await getStatText("#cell", "Hits"), String(hits));
  assert.equal(await getStatText("#cell", "Label"), `${XSS_LABEL} (100%)`);
  const [name, , , value] = await page.locator("#cell td").allTextContents();
  assert.equal(name, XSS_FEATURE);
  assert.equal(Number(value), Number(load.toPrecision(4)));
});

test("live hits and drift update after scoring", async () => {
  await waitForText("#drift .badge", "too few rows");
  const lines = runSom("score pump - --count", makeCsv(3000, 6)).trim().split("\n").slice(1);
  const cells = lines.map((line) => Number(line.split(",")[3]));
  const hits = cells.filter((cell) => cell === cells[0]).length;
  await waitForText("#drift .badge", "drifted");
  await waitForText("#drift td", XSS_FEATURE);
  await waitForText("#live-hits title", new RegExp(`^cell ${cells[0]}: ${hits}$`));
  await clickCell("#live-hits", cells[0], 7);
  assert.equal(await getStatText("#cell", "Live hits"), hits.toLocaleString("en"));
});

test("a new version is displayed and the previous version remains selectable", async () => {
  runSom("train pump - --label kind --grid 60x40", makeCsv(400));
  await waitForText("#view svg", "version 2");
  // A map this large is drawn without an element for each cell.
  const box = await page.locator("#view .map").boundingBox();
  await page.mouse.click(box.x + (50.5 / 60) * box.width, box.y + (10.5 / 40) * box.height);
  await waitForText("#cell dd", /^50, 10$/);

  await page.getByRole("link", { name: "v1" }).click();
  await waitForText("#view svg", "version 1");
  assert.ok(await page.locator("#traffic").isHidden());
});

test("categories are displayed as text", async () => {
  const makeMixedCsv = (countries) => {
    const lines = Array.from({ length: 3000 }, (_, i) => {
      const country = countries[i % countries.length];
      return [Math.sin(i) + 10 * [XSS_CATEGORY, "DE", "FR"].indexOf(country), country];
    });
    return ["latency,country", ...lines].join("\n");
  };
  runSom("train events - --grid 5x4", makeMixedCsv([XSS_CATEGORY, "DE", "DE", "FR"]));
  await page.goto(`${dashboardUrl}#events`);
  await waitForText("#summary", "5 × 4");
  assert.equal(await getStatText("#summary", "Categorical"), "1");

  await openView("Clusters");
  await waitForText("#cluster-summaries td", `country "${XSS_CATEGORY}"`);
  await openView("Features", "latency");
  await page.getByLabel("Feature", { exact: true }).selectOption("country");
  await waitForText("#view svg", XSS_CATEGORY);

  const scores = runSom("score events - --count", makeMixedCsv([XSS_CATEGORY]));
  await waitForText("#drift td", `country "${XSS_CATEGORY}"`);
  await waitForText("#drift td", /^100%$/);
  await clickCell("#training-hits", Number(scores.split("\n")[1].split(",")[3]), 5);
  await waitForText("#cell td", `"${XSS_CATEGORY}"`);
});

test("no injected script, page error, CSP violation or external request occurs", async () => {
  assert.equal(await page.locator("main img, main script").count(), 0);
  assert.deepEqual(unexpectedEvents, []);
});

test("Trusted Types policy blocks HTML injection from a script", async () => {
  const injectHtml = (markup) => document.body.insertAdjacentHTML("beforeend", markup);
  await assert.rejects(page.evaluate(injectHtml, XSS_LABEL), /TrustedHTML/);
});
