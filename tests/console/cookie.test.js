import assert from "node:assert/strict";
import { test } from "node:test";
import { Paddock, listen, press, says, sessionPath } from "./rig.js";

const paddock = await Paddock.start();
const received = [];
const elsewhere = await listen((asked, response) => {
  received.push(asked.headers);
  // It also tries to put a cookie of its own in the session's place.
  response.setHeader("set-cookie", `paddock-session${new URL(paddock.url).port}=tossed; Path=/s`);
  response.setHeader("content-type", "text/html").end("another server");
});

test("another server on this host is sent nothing of the session", async () => {
  const page = await paddock.signIn();
  const [path, [{ value }]] = [await sessionPath(page), await page.context().cookies()];
  await page.getByRole("link", { name: "Runs" }).click();
  await page.getByRole("heading", { name: "Runs", exact: true }).waitFor();
  assert.equal(page.url(), `${paddock.url}/runs`);

  await page.evaluate((to) => (location.href = to), elsewhere);
  await says(page, "another server");
  for (const guess of ["/runs", "/s", "/s/", `/s/${"A".repeat(22)}/`, "/sign-in"]) await page.goto(elsewhere + guess);
  const found = JSON.stringify([received, await page.evaluate(() => [document.cookie, document.referrer, { ...localStorage }])]);
  assert.ok(received.length > 5 && !found.includes(value) && !found.includes(path.slice(3)), found);

  await page.goto("/runs");
  await page.getByRole("heading", { name: "Runs", exact: true }).waitFor();
});

test("the cookie alone opens neither the console nor the API", async () => {
  const [{ name, value }] = await (await paddock.signIn()).context().cookies();
  const replayed = await fetch(`${paddock.url}/runs`, { headers: { cookie: `${name}=${value}` } });
  assert.equal(new URL(replayed.url).pathname, "/sign-in");
  assert.throws(() => paddock.cli(["whoami"], "", { PADDOCK_ADDR: paddock.address, PADDOCK_TOKEN: value }), /credential_invalid/);
});

test("a plain link, a reload and the back button all stay signed in", async () => {
  const page = await (await paddock.signIn()).context().newPage();
  await page.goto("/audit?outcome=refused");
  await page.getByRole("link", { name: "Spend" }).click();
  await page.getByRole("heading", { name: "Spend", exact: true }).waitFor();
  await page.reload();
  await page.getByRole("heading", { name: "Spend", exact: true }).waitFor();
  await page.goBack();
  await page.getByRole("heading", { name: "Audit log" }).waitFor();
  assert.equal(page.url(), `${paddock.url}/audit?outcome=refused`);
});

test("the pages work with no script at all", async () => {
  const page = await paddock.page({ javaScriptEnabled: false });
  await page.goto("/");
  await page.getByLabel("Sign-in link").fill(paddock.cli(["console", "--link"]).trim());
  await press(page, "Continue");
  await page.getByRole("link", { name: "admin" }).click();
  await press(page, "Make a code");
  await says(page, "It works once");
});
