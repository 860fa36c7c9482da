import assert from "node:assert/strict";
import { afterEach, test } from "node:test";
import { Paddock, ask, press, quote, says, sessionPath } from "./rig.js";
import { cards } from "./scene.js";

const paddock = await Paddock.start();
const page = await paddock.signIn("approver", "approver");
afterEach(() => assert.deepEqual(paddock.faults, []));

/** The card appears on the page that is open already, while its run waits. */
async function waiting(payload, on = page) {
  await on.goto("/");
  const run = paddock.run(ask(payload), "--preset=standard");
  const card = on.locator(".card");
  await card.waitFor();
  return { card, answer: async () => JSON.parse((await run.ended).stdout) };
}

test("a held step shows all that an approver needs, and goes on after a yes by keyboard", async () => {
  const command = "git push --force origin main || echo tried";
  const run = paddock.run(`paddock step shell ${quote(command)}`);
  const card = page.locator(".card");
  for (const part of [command, "Held by the rule", "low_trust_review", "wants to take a step", /14:\d\d left/, "Untrusted"]) await says(card, part);
  await page.locator(".card button.primary:not([aria-disabled])").waitFor();
  await page.keyboard.press("j");
  while ((await page.evaluate(() => document.activeElement.textContent)) !== "Approve once") await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await says(page, "The card is accepted");
  assert.match((await run.ended).stdout, /tried/);
});

test("a no stops the step", async () => {
  const run = paddock.run("paddock step shell 'git push --force; echo ran'");
  await press(page, "Reject");
  const { code, stdout } = await run.ended;
  assert.deepEqual([code, stdout], [3, ""]);
});

test("a confirmation, on a phone", async () => {
  const phone = await paddock.signIn("approver", "approver", { viewport: { width: 360, height: 720 }, isMobile: true, hasTouch: true });
  const { card, answer } = await waiting(cards().confirm, phone);
  await card.getByLabel("Reason").fill("Two\nlines");
  await card.getByRole("button", { name: "Approve" }).tap();
  const { state, reason } = await answer();
  assert.deepEqual([state, reason], ["accepted", "Two\nlines"]);
  await phone.close();
});

test("a choice, which Enter does not send and a mistake does not lose", async () => {
  const { card, answer } = await waiting(cards().choose);
  await card.getByLabel("Reason").fill("kept");
  await press(card, "Approve");
  await says(page.getByRole("alert"), "fewer than");
  await card.getByLabel("old/api").check();
  await page.locator(".card button.primary:not([aria-disabled])").waitFor();
  await card.getByLabel("old/api").press("Enter");
  assert.equal(paddock.json(["card", "list"]).length, 1);
  await press(card, "Approve");
  const { outcome, reason } = await answer();
  assert.deepEqual([outcome.selected_ids, reason], [["c1"], "kept"]);
});

test("questions, whose answers outlast a new card", async () => {
  const { card, answer } = await waiting(cards().questions);
  await card.getByLabel("SQLite").check();
  await card.getByLabel("In your own words").fill("Not on a Friday");
  const other = paddock.json(["card", "create", paddock.json(["issue", "create", "other"]).id, "And this?"]).id;
  await says(card.last(), "And this?");
  await page.reload();
  await press(card.first(), "Send answers");
  assert.deepEqual((await answer()).outcome.answers, [
    { question_id: "db", option_ids: ["c1"], text: "" },
    { question_id: "note", option_ids: [], text: "Not on a Friday" },
  ]);
  paddock.cli(["card", "withdraw", other]);
  await says(card, "no longer waiting");
  assert.ok(await card.getByRole("button", { name: "Approve" }).isDisabled());
});

test("verdicts, in two sittings", async () => {
  const { card, answer } = await waiting(cards().verdicts);
  await card.getByLabel("Approve").first().check();
  await press(card, "Send verdicts");
  await card.getByRole("radio", { name: "Reject" }).check();
  await press(card, "Send verdicts");
  await says(page.getByRole("alert"), "is required");
  await card.getByLabel("Reason").fill("duplicate");
  await press(card, "Send verdicts");
  assert.deepEqual((await answer()).outcome.verdicts.map(({ judgement, reason }) => judgement + reason), ["approve", "rejectduplicate"]);
});

test("suggested tasks, of which none kept is not all", async () => {
  const { card, answer } = await waiting(cards().tasks);
  for (const box of await card.getByRole("checkbox").all()) await box.uncheck();
  await press(card, "Create issues");
  await says(page.getByRole("alert"), "at least one");
  await card.getByLabel("Announce it").check();
  await press(card, "Create issues");
  assert.deepEqual((await answer()).outcome.issue_ids.map((id) => paddock.json(["issue", "get", id]).title), ["Announce it"]);
});

test("of two people who race, one wins, and the other is told who", async () => {
  const rival = await paddock.signIn("rival", "approver");
  const { answer } = await waiting(cards().confirm);
  const path = `/cards/${paddock.json(["card", "list"])[0].id}`;
  await Promise.all([page.goto(path), rival.goto(path)]);
  await Promise.all([press(page, "Approve"), press(rival, "Reject")]);
  const [winner, loser, name] = (await answer()).state === "accepted" ? [page, rival, "approver"] : [rival, page, "rival"];
  await says(winner.getByRole("status").last(), "The card is");
  await says(loser.getByRole("alert"), "did not count");
  await says(loser, `ed by ${name}`);
  await rival.close();
});

test("a viewer has no buttons, and is refused without them", async () => {
  const viewer = await paddock.signIn("viewer", "viewer");
  const { card, answer } = await waiting(cards().confirm, viewer);
  await says(card, "You are a viewer");
  assert.equal(await card.getByRole("button").count(), 0);
  const [{ id, target_digest: digest, creator }] = paddock.json(["card", "list"]);
  for (const [path, form] of [[`/cards/${id}`, { do: "yes", digest }], [`/runs/${creator.id}`, { do: "cancel" }], ["/spend", { do: "pause", level: "company" }]]) {
    const refused = await viewer.request.post((await sessionPath(viewer)) + path, { form, headers: { origin: paddock.url } });
    assert.deepEqual([refused.status(), (await refused.text()).includes("role_too_low")], [403, true]);
  }
  await page.goto("/");
  await press(page, "Reject");
  assert.equal((await answer()).state, "rejected");
});
