// Cross-origin protection of a server that requires no token.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { after, test } from "node:test";
import { dashboardUrl, openPage, runSom } from "./support.js";

runSom("train secret - --grid 2x2", "a,b\n1,2\n4,3\n2,7\n9,5\n");
const scoreUrl = `${dashboardUrl}/v1/models/secret/score`;
const body = '{"rows": [[1, 2]]}';
// Scoring is the only HTTP request that changes state: it adds rows to the drift window.
const getLiveRowCount = () => Number(JSON.parse(runSom("drift secret --json")).rows);

// Serves an empty page at /, and proxies other requests to somd unchanged to simulate DNS rebinding.
const otherSite = createServer((incomingRequest, response) => {
  if (incomingRequest.url === "/") return response.setHeader("Content-Type", "text/html").end();
  const upstreamRequest = request(dashboardUrl + incomingRequest.url, {
    method: incomingRequest.method,
    headers: incomingRequest.headers,
  });
  upstreamRequest.on("response", (upstreamResponse) =>
    upstreamResponse.pipe(response.writeHead(upstreamResponse.statusCode)),
  );
  incomingRequest.pipe(upstreamRequest);
});
await once(otherSite.listen(0, "127.0.0.1"), "listening");
after(() => otherSite.close());
const page = await openPage(["other.test"]);

/** Fetches `url` from the page. Returns the response body, or null if the browser blocks it. */
const fetchText = (url, options) =>
  page.evaluate(
    ([url, options]) =>
      fetch(url, options).then(
        (response) => response.text(),
        () => null,
      ),
    [url, options],
  );
const jsonPostOptions = { method: "POST", headers: { "Content-Type": "application/json" }, body };

// A different port on the same host is cross-origin but same-site.
for (const host of ["other.test", "127.0.0.1"]) {
  const openOtherOrigin = () => page.goto(`http://${host}:${otherSite.address().port}`);

  test(`cross-origin page at ${host} cannot read responses`, async () => {
    await openOtherOrigin();
    for (const path of ["/", "/metrics", "/v1/models", "/v2/models/secret"]) {
      assert.equal(await fetchText(dashboardUrl + path), null);
    }
  });

  test(`cross-origin page at ${host} cannot score by fetch or form submission`, async () => {
    await openOtherOrigin();
    assert.equal(await fetchText(scoreUrl, jsonPostOptions), null);
    await fetchText(scoreUrl, { method: "POST", mode: "no-cors", body });

    await page.setContent(`<form action="${scoreUrl}" method="post" enctype="text/plain">
      <input name='{"rows": [[1, 2]], "model": "' value='"}'><button></button></form>`);
    const [response] = await Promise.all([page.waitForResponse(scoreUrl), page.click("button")]);
    assert.equal(response.status(), 403);
    assert.equal(getLiveRowCount(), 0);
  });

  test(`cross-origin page at ${host} cannot frame the dashboard`, async () => {
    await openOtherOrigin();
    await page.setContent(`<iframe src="${dashboardUrl}"></iframe>`);
    assert.equal(await page.frames()[1].locator("#models").count(), 0);
  });
}

test("Host header check rejects DNS-rebound requests", async () => {
  await page.goto(`http://other.test:${otherSite.address().port}`);
  assert.match(await fetchText("/v1/models"), /^{"error":".*Host header/);
  assert.match(
    await fetchText("/v1/models/secret/score", jsonPostOptions),
    /^{"error":".*Host header/,
  );
  assert.equal(getLiveRowCount(), 0);
});

test("same-origin requests succeed", async () => {
  await page.goto(dashboardUrl);
  assert.match(await fetchText("/v1/models"), /secret/);
  await fetchText(scoreUrl, jsonPostOptions);
  assert.equal(getLiveRowCount(), 1);
});
