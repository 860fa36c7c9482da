import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { test } from "node:test";
import axe from "axe-core";
import { Paddock, eventually, press, says } from "./rig.js";
import { fill } from "./scene.js";

const paddock = await Paddock.start({ args: ["--trace-url=https://traces.example/t/{id}"] });
const page = await paddock.signIn();
const pictures = process.env.PADDOCK_TEST_PICTURES;
const looks = [["light", 1280], ["dark", 390], ...(process.env.PADDOCK_TEST_FULL ? [["dark", 1280], ["light", 390]] : [])];
let paths;

async function inspect(state, pages) {
  const faults = [];
  for (const [name, path] of Object.entries(pages)) {
    assert.equal((await page.goto(path)).status(), name === "missing" ? 404 : 200, path);
    await page.evaluate(axe.source);
    for (const [colorScheme, width] of looks) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 800 });
      const { violations } = await page.evaluate(() => globalThis.axe.run());
      const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 150)}`);
      if (await page.evaluate(() => document.documentElement.scrollWidth > innerWidth)) found.push("it scrolls sideways");
      faults.push(...found.map((fault) => `${name}, ${colorScheme}, ${width}: ${fault}`));
      if (pictures) mkdirSync(pictures, { recursive: true });
      if (pictures) await page.screenshot({ path: `${pictures}/${state}-${name}-${colorScheme}-${width}.png`, fullPage: true, caret: "initial" });
    }
  }
  await page.setViewportSize({ width: 1280, height: 800 });
  assert.deepEqual([...faults, ...paddock.faults], []);
}

test("axe finds no fault on any empty page", async () => {
  const names = ["quarantine", "runs", "issues", "policy", "spend", "secrets", "terminal", "sign-in", "missing"];
  await inspect("empty", { inbox: "/", audit: "/audit?who=runs", ...Object.fromEntries(names.map((name) => [name, `/${name}`])) });
});

test("axe finds no fault on any full page", async () => {
  paddock.env.OTEL_EXPORTER_OTLP_ENDPOINT = "http://127.0.0.1:1";
  paths = await fill(paddock);
  await inspect("full", paths);
});

test("a review is shown beside its diff, and only the edited copy is promoted", async () => {
  await page.goto("/quarantine");
  await page.getByRole("link", { name: "Review by reviewer" }).click();
  const finding = page.locator(".finding").first();
  await says(finding, "no longer verified");
  await says(finding.locator(".removed"), "verify(token, key)");
  assert.equal(await finding.locator(".here mark").textContent(), "\\u202e");
  await page.getByLabel("Your copy").fill("The signature check is gone.\nAsk for it back.");
  await press(page, "Promote");
  assert.equal(await page.getByRole("button", { name: "Promote" }).count(), 0);
  await page.getByRole("link", { name: "Read it" }).click();
  await says(page.locator("li:target"), "Ask for it back.");
  const comments = paddock.json(["issue", "comments", paths.tree.split("/").pop()]);
  assert.deepEqual(comments.map(({ body }) => body), ["The signature check is gone.\nAsk for it back."]);
});

test("the other pages say what the services know", async () => {
  const expected = {
    run: ["Reading src/auth.js", "parent_comment_denied", "1.20 of 5.00", "exited with 0", "Read the change"],
    issues: ["waits for a person (unblock)", "reviewer is running"],
    policy: ["No.", "outside_trust_boundary", "takes away git.read", "cannot add tests.local"],
    spend: ["9.75 of 12.00", "81% of a budget", "11.85 of 50.00"],
    secrets: ["registry", "allowed", "refused"],
    audit: ["card.create"],
  };
  for (const [name, parts] of Object.entries(expected)) {
    await page.goto(paths[name]);
    for (const part of parts) await says(page, part);
  }
  await page.getByLabel("Outcome").selectOption("refused");
  await press(page, "Show");
  await says(page, "parent_comment_denied");
  assert.equal(await page.locator("tbody .good").count(), 0);
  await page.goto(paths.run);
  assert.match(await page.getByRole("link", { name: "Open the trace" }).getAttribute("href"), /^https:\/\/traces.example\/t\/[0-9a-f]{32}$/);
});

test("a run's page follows it, and settles, cancels and pauses", async () => {
  page.on("dialog", (dialog) => dialog.accept());
  await page.goto(paths.unknown);
  await press(page, "It did not happen");
  await says(page, "admin said that it did not happen");

  await page.goto(paths.live);
  await says(page, "awaiting approval");
  paddock.cli(["card", "reject", paths.card.split("/").pop()]);
  await says(page, "a person said no");
  await says(page.locator("#stopped"), "exited with 3");

  await page.goto(`/runs/${paddock.json(["runs", "list", "--status", "running"])[0].id}`);
  await press(page, "Pause agent");
  await says(page, "paused");
  assert.deepEqual(paddock.json(["runs", "list", "--status", "running"]), []);
  await press(page, "Lift");

  const run = paddock.run("sleep 600", "--agent=lead");
  await page.goto(`/runs/${await eventually(() => paddock.json(["runs", "list", "--status", "running"])[0]?.id)}`);
  await press(page, "Cancel run");
  await says(page.locator("#stopped"), "cancelled");
  assert.equal((await run.ended).code, 125);
});

test("a halted run is in the inbox, and goes on once its limit is raised", async () => {
  const run = paddock.run("paddock step shell true; until paddock step shell 'echo went on' 2>/dev/null; do sleep 0.3; done", "--agent=triager", "--max-steps=1");
  await eventually(() => paddock.json(["runs", "list", "--status", "running"])[0]?.halt);
  await page.goto("/");
  await page.getByRole("region", { name: "Runs" }).getByRole("link", { name: "triager" }).click();
  await press(page, "Double the limit and resume");
  assert.match((await run.ended).stdout, /went on/);
});
