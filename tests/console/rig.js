// A real server, real sandboxed runs, and a real Chromium.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

export const browser = await chromium.launch({ executablePath: process.env.PADDOCK_TEST_CHROMIUM });
const endings = [() => browser.close()];
after(async () => {
  for (const end of endings.reverse()) await end();
});

export async function eventually(probe) {
  for (const until = Date.now() + 60_000; Date.now() < until; await new Promise((done) => setTimeout(done, 50))) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${probe}`);
}

/** Gives the address of a server on loopback. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  endings.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** For a shell script, as one word. */
export const quote = (value) => `'${(typeof value === "string" ? value : JSON.stringify(value)).replaceAll("'", "'\\''")}'`;

export class Paddock {
  home = mkdtempSync(join(tmpdir(), "console-"));
  env = { PATH: process.env.PATH, HOME: this.home, PADDOCK_DATA_DIR: join(this.home, "data") };
  /** Whatever a page did that it should not have. */
  faults = [];

  static async start({ args = [], keys = {} } = {}) {
    const paddock = new Paddock();
    endings.push(() => rmSync(paddock.home, { recursive: true, force: true }));
    mkdirSync(join(paddock.home, "data/keys"), { recursive: true, mode: 0o700 });
    for (const [name, content] of Object.entries(keys)) writeFileSync(join(paddock.home, "data/keys", name), content);
    paddock.commit({ "src/auth.js": "export function check(token) {\n  const claims = decode(token);\n  verify(token, key);\n  return claims;\n}\n" });
    await paddock.serve(args);
    return paddock;
  }

  async serve(args = []) {
    this.server = this.spawn(["serve", "--listen=127.0.0.1:0", `--console-listen=${this.url ? new URL(this.url).host : "127.0.0.1:0"}`, ...args]);
    const lines = createInterface(this.server.stdout)[Symbol.asyncIterator]();
    const last = async () => ((await lines.next()).value ?? assert.fail((await this.server.ended).stderr)).split(" ").pop();
    [this.address, this.url] = [await last(), await last()];
    this.env.PADDOCK_CONSOLE_URL = this.url;
  }

  commit(files) {
    const git = (...args) => execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.invalid", ...args], { cwd: this.repo, env: this.env, stdio: "pipe" });
    this.repo = join(this.home, "repo");
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.repo, name)), { recursive: true });
      writeFileSync(join(this.repo, name), content);
    }
    git("init");
    git("add", "-A");
    git("commit", "-m", "change");
  }

  spawn(args, env = {}) {
    const child = spawn(process.env.PADDOCK_BIN, args, { env: { ...this.env, ...env }, cwd: this.home, stdio: ["ignore", "pipe", "pipe"] });
    const output = { stdout: "", stderr: "" };
    for (const stream in output) child[stream].on("data", (chunk) => (output[stream] += chunk));
    child.ended = once(child, "close").then(([code]) => ({ code, ...output }));
    endings.push(() => (child.kill(), child.ended));
    return child;
  }

  /** Runs a command as the operator, from the data directory. */
  cli(args, input = "", env = {}) {
    return execFileSync(process.env.PADDOCK_BIN, args, { env: { ...this.env, ...env }, cwd: this.home, input, encoding: "utf8", stdio: "pipe" });
  }

  json(args, input, env) {
    return JSON.parse(this.cli(["--json", ...args], input, env));
  }

  apply(file) {
    this.cli(["apply", "-f", "-"], JSON.stringify(file));
  }

  /** Starts a script as an agent, in the sandbox. */
  run(script, ...options) {
    return this.spawn(["run", "--repo", this.repo, "--load-guard=never", ...options, "--", "sh", "-ec", script]);
  }

  async page(options = {}) {
    const context = await browser.newContext({ baseURL: this.url, ...options });
    endings.push(() => context.close());
    const page = await context.newPage();
    page.on("pageerror", (error) => this.faults.push(String(error)));
    page.on("console", (message) => message.text().includes("Content Security Policy") && this.faults.push(message.text()));
    return page;
  }

  /** A page that is signed in, by a one-time link. */
  async signIn(name, role, options) {
    if (name) this.cli(["person", "set", name, "--role", role]);
    const page = await this.page(options);
    page.on("request", (request) => request.url().startsWith(this.url) || this.faults.push(request.url()));
    await page.goto(this.cli(["console", "--link", ...(name ? ["--person", name] : [])]).trim());
    await page.getByRole("heading", { name: "Inbox" }).waitFor();
    return page;
  }
}

/** A script that asks a card, waits for its end, and prints it. */
export const ask = (payload) => `
  card=$(printf %s ${quote(payload)} | paddock card create "$PADDOCK_ISSUE_ID" --payload - --ttl 2h)
  while paddock card show "$card" --json | grep -q '"state":"pending"'; do sleep 0.2; done
  paddock card show "$card" --json`;

/** Presses a button, and waits for the page that follows. */
export async function press(within, name) {
  const page = within.page?.() ?? within;
  await Promise.all([page.waitForEvent("load"), within.getByRole("button", { name, exact: true }).click()]);
}

export async function says(within, text) {
  await (within.page ? within : within.locator("body")).filter({ hasText: text }).waitFor();
}

/** The secret path below which a signed-in page's session is. */
export const sessionPath = (page) => page.locator("html").getAttribute("data-session-path");
