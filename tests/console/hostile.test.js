import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { test } from "node:test";
import { Paddock, listen, says, sessionPath } from "./rig.js";
import { fill } from "./scene.js";

const paddock = await Paddock.start();
const reached = [];
const elsewhere = await listen((asked, response) => {
  reached.push(asked.url);
  response.setHeader("content-type", "text/html").end(new URL(asked.url, "http://x").searchParams.get("page") ?? "");
});

test("markup in every field that an agent writes stays text", async () => {
  const markup = `"'></textarea><x-evil><img src=${elsewhere}/i><script>throw 1</script><a href=${elsewhere}>\u202e\u001b[2J [l](${elsewhere}) \`&lt;\``;
  const paths = await fill(paddock, (text) => `${text} ${markup}`);
  // With the content security policy off, only the escaping is left to hold.
  const page = await paddock.signIn(undefined, undefined, { bypassCSP: true });
  const plain = ["runs", "unknown", "policy", "spend", "secrets", "audit"];
  for (const [name, path] of Object.entries(paths)) {
    await page.goto(path);
    const text = await page.locator("body").textContent();
    assert.equal(text.includes("<x-evil>"), !plain.includes(name), name);
    assert.ok(!text.includes("\u202e") && !text.includes("\u001b"), name);
    assert.equal(await page.locator(`x-evil, main img, body script, a[href*="${elsewhere}"]`).count(), 0, name);
  }
  for (const path of ["/runs?issue=", "/policy?agent=", "/audit?until=", "/audit?run=", "/quarantine?page=", "/sign-in?next=", "/cards/"]) {
    assert.ok((await page.goto(path + encodeURIComponent(markup))).status() < 500, path);
    assert.equal(await page.locator("x-evil").count(), 0, path);
  }
  assert.deepEqual([reached, paddock.faults], [[], []]);
});

test("another site can neither answer a card nor frame one", async () => {
  const page = await paddock.signIn();
  const [{ id, target_digest: digest }] = paddock.json(["card", "list"]);
  // It differs only by its port, so with the session's path the browser does send the cookie.
  const card = `${await sessionPath(page)}/cards/${id}`;
  const visit = (html) => page.goto(`${elsewhere}/?page=${encodeURIComponent(html)}`);
  await visit(`<form method=post action="${paddock.url}${card}"><input name=digest value=${digest}><button name=do value=yes>Win</button></form>`);
  await page.getByRole("button").click();
  await says(page, "nothing was done");
  assert.equal((await page.request.post(card, { form: { do: "yes", digest } })).status(), 403);
  assert.equal(paddock.json(["card", "show", id]).state, "pending");
  await visit(`<iframe src="${paddock.url}${card}"></iframe>`);
  assert.equal(await page.frameLocator("iframe").locator(".card").count(), 0);
});

test("a script that got into a page would not run", async () => {
  const page = await paddock.signIn();
  await page.evaluate(() => document.body.append(Object.assign(document.createElement("script"), { textContent: "globalThis.ran = true" })));
  assert.deepEqual(await page.evaluate(() => [globalThis.ran, document.cookie]), [undefined, ""]);
});

test("a name that only points here is refused", async () => {
  const status = async (host) => (await once(request(`${paddock.url}/sign-in`, { headers: { host } }).end(), "response"))[0].resume().statusCode;
  assert.deepEqual(await Promise.all(["rebound.example", "127.0.0.1.example", "localhost.example:80", "localhost:9"].map(status)), [421, 421, 421, 200]);
});
