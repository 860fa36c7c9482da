import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { test } from "node:test";
import Provider from "oidc-provider";
import { Paddock, listen, press, says } from "./rig.js";

const SECRET = "a secret: with/odd+characters";
const groups = { admin: ["staff", "cn=oncall"], reader: ["staff"], stranger: [] };
let provider;
const issuer = await listen((request, response) => provider.callback()(request, response));
const paddock = await Paddock.start({
  args: [`--oidc-issuer=${issuer}`, "--oidc-client-id=paddock", "--oidc-role=staff=viewer", "--oidc-role=cn=oncall=approver"],
  keys: { "oidc.secret": `${SECRET}\r\n` },
});
provider = new Provider(issuer, {
  clients: [{ client_id: "paddock", client_secret: SECRET, redirect_uris: [`${paddock.url}/sign-in/callback`] }],
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["preferred_username", "groups"], email: ["email"] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, preferred_username: id, groups: groups[id] }) }),
});

async function atProvider(name, path = "/") {
  const page = await paddock.page();
  await page.route(/^https:/, (route) => route.abort());
  await page.goto(path);
  await page.getByRole("link", { name: "single sign-on" }).click();
  await page.locator("[name=login]").fill(name);
  await page.locator("[name=password]").fill("any");
  await press(page, "Sign-in");
  await press(page, "Continue");
  return page;
}

test("a link signs in once, and signing out kills the session", async () => {
  const [link, first, second] = [paddock.cli(["console", "--link"]).trim(), await paddock.page(), await paddock.page()];
  await first.goto(link);
  await says(first, "Nothing is waiting");
  await second.goto(link);
  await says(second.getByRole("alert"), "has been used");
  const tab = await first.context().newPage();
  await tab.goto(link);
  await says(tab, "Nothing is waiting");
  await press(first, "Sign out");
  await tab.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.deepEqual(await first.context().cookies(), []);
});

test("`paddock console` needs no server", async () => {
  const page = await paddock.page();
  const alone = paddock.spawn(["console", "--console-listen=127.0.0.1:0"], { PADDOCK_DATA_DIR: `${paddock.home}/other` });
  await page.goto((await createInterface(alone.stdout)[Symbol.asyncIterator]().next()).value);
  await says(page, "Nothing is waiting");
});

test("a provider's groups give the role, and its names give nothing", async () => {
  const page = await atProvider("admin", "/runs?status=failed");
  assert.equal(page.url(), `${paddock.url}/runs?status=failed`);
  await says(page.locator(".me"), /admin-[0-9a-f]{8}approver/);
  await says((await atProvider("reader")).locator(".me"), "readerviewer");
  await says((await atProvider("stranger")).getByRole("alert"), "None of your groups");
  assert.deepEqual(paddock.json(["person", "list"]).map(({ role }) => role), ["admin", "approver", "viewer"]);

  groups.admin = [];
  await says((await atProvider("admin")).getByRole("alert"), "None of your groups");
  await page.reload();
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

test("a provider's answer counts only in the browser that asked", async () => {
  const page = await paddock.page();
  await page.request.get("/sign-in/start", { maxRedirects: 0 });
  await page.goto("/sign-in/callback?code=stolen&state=another");
  await says(page.getByRole("alert"), "did not begin in this browser");
});

test("`paddock login` takes the browser's identity", async () => {
  const page = await atProvider("reader", "/terminal");
  await press(page, "Make a code");
  const laptop = { PADDOCK_DATA_DIR: `${paddock.home}/laptop`, PADDOCK_ADDR: paddock.address };
  paddock.cli(["login"], await page.locator("#code").textContent(), laptop);
  assert.equal(paddock.json(["whoami"], "", laptop).identity.person.role, "viewer");
  assert.throws(() => paddock.cli(["whoami"], "", { ...laptop, PADDOCK_ADDR: paddock.address.replace("127.0.0.1", "localhost") }), /credential_missing/);
  paddock.cli(["logout"], "", laptop);
  assert.throws(() => paddock.cli(["whoami"], "", laptop), /credential_missing/);
});
