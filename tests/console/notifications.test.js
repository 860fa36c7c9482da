import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { Paddock, eventually, listen, says } from "./rig.js";

test("notifications are signed, retried across a crash, and carry none of an agent's text", async () => {
  const [secret, got] = [`whsec_${randomBytes(32).toString("base64")}`, { "/signed": [], "/slack": [], refused: [] }];
  let isUp = false;
  const receiver = await listen(async (request, response) => {
    const [body, isTaken] = [await text(request), isUp || request.url === "/slack"];
    got[isTaken ? request.url : "refused"].push({ body, headers: request.headers });
    response.writeHead(isTaken ? 204 : 503).end();
  });
  const webhooks = [
    { name: "pager", url: `${receiver}/signed`, secret },
    { name: "chat", url: `${receiver}/slack`, format: "slack", events: ["card.opened"] },
  ];
  const paddock = await Paddock.start({ keys: { "webhooks.json": JSON.stringify(webhooks) } });
  const script = `
    paddock step shell 'git push --force MARKER' || true
    paddock issue move "$PADDOCK_ISSUE_ID" blocked --action MARKER
    for step in 1 2; do paddock step shell 'echo MARKER'; done`;
  const run = paddock.run(script, "--max-steps=1");

  await eventually(() => got["/slack"].length && got.refused.length);
  const [, summary, link] = JSON.parse(got["/slack"][0].body).text.match(/^(.*) <(.*)\|Open in Paddock>$/);
  assert.match(summary, /needs approval for a step/);
  const page = await paddock.signIn();
  await page.goto(link);
  await says(page, "git push --force MARKER");
  await page.getByRole("button", { name: "Reject" }).click();
  await run.ended;
  paddock.server.kill("SIGKILL");
  await paddock.server.ended;
  isUp = true;
  await paddock.serve();

  const events = await eventually(() => got["/signed"].length >= 5 && got["/signed"].map(({ body, headers }) => new Webhook(secret).verify(body, headers)));
  assert.deepEqual(events.map(({ type }) => type).sort(), ["budget.warning", "card.opened", "issue.waiting", "run.halted", "run.stopped"]);
  assert.ok(got["/signed"].some(({ headers }) => headers["webhook-id"] === got.refused[0].headers["webhook-id"]));
  for (const { data } of events) assert.equal((await page.goto(data.url)).status(), 200);
  assert.deepEqual([got["/slack"].length, JSON.stringify(got).includes("MARKER")], [1, false]);
});
