// @ts-check
// Every page works without this. It keeps pages current, tells the time, and adds keys.

/** A button ignores presses for this long after it appears, so that a double click cannot answer the next card. */
const SETTLE_MS = 600;
/** What no event announces is looked for this often. */
const IDLE_SECONDS = 30;

/** What `session.js` has found to be the session's path. */
const SESSION_PATH = document.documentElement.dataset.sessionPath ?? "";

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
const all = (selector, within = document) => [...within.querySelectorAll(selector)].filter((one) => one instanceof HTMLElement);

/** @type {(seconds: number) => string} */
function rough(seconds) {
  if (seconds >= 172800) return `${Math.floor(seconds / 86400)} days`;
  if (seconds >= 7200) return `${Math.floor(seconds / 3600)} hours`;
  return seconds >= 60 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds)} s`;
}

const clock = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

function tellTime() {
  for (const time of all("time")) {
    const at = Date.parse(time.getAttribute("datetime") ?? "");
    const age = (Date.now() - at) / 1000;
    let text = time.dataset.show === "clock" ? clock.format(at) : age < 60 ? "just now" : `${rough(age)} ago`;
    if (time.dataset.left) {
      time.dataset.until ??= String(Date.now() + Number(time.dataset.left) * 1000);
      const left = Math.floor((Number(time.dataset.until) - Date.now()) / 1000);
      const exact = `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
      text = left <= 0 ? "out of time" : `${left < 3600 ? exact : rough(left)} left`;
    }
    if (time.textContent !== text) time.textContent = text;
  }
}

/** @type {(within: ParentNode) => void} */
function settle(within) {
  const buttons = all(".card .buttons button", within);
  buttons.forEach((button) => button.setAttribute("aria-disabled", "true"));
  setTimeout(() => buttons.forEach((button) => button.removeAttribute("aria-disabled")), SETTLE_MS);
}

/**
 * Cards are added at the end and never taken away, so nothing moves under a hand, and nothing typed is lost.
 * @type {(old: HTMLElement, fresh: HTMLElement) => void}
 */
function keep(old, fresh) {
  const cards = all(".card", fresh);
  for (const card of all(".card:not(.gone)", old).filter((card) => !cards.some(({ id }) => id === card.id))) {
    card.classList.add("gone");
    card.querySelector("fieldset")?.setAttribute("disabled", "");
    card.querySelector("header > :last-child")?.replaceWith(Object.assign(document.createElement("a"), { href: `${SESSION_PATH}/cards/${card.id.slice(5)}`, textContent: "It is no longer waiting" }));
  }
  for (const card of cards.filter(({ id }) => !document.getElementById(id))) {
    settle(card);
    old.append(card);
  }
}

/** What each region held when the server sent it. @type {Map<string, string>} */
const sent = new Map(all("[data-live]").map((region) => [region.id, region.outerHTML]));

/** @type {(old: HTMLElement, fresh: HTMLElement) => void} */
function swap(old, fresh) {
  const selection = getSelection();
  if (sent.get(old.id) === fresh.outerHTML || (selection?.isCollapsed === false && old.contains(selection.anchorNode))) return;
  sent.set(old.id, fresh.outerHTML);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const scrolled = all("[role=region]", old).map(({ scrollLeft, scrollTop }) => ({ left: scrollLeft, top: scrollTop }));
  old.replaceWith(fresh);
  all("[role=region]", fresh).forEach((region, place) => region.scrollTo(scrolled[place] ?? {}));
  all("a, button, [tabindex]", fresh).find((one) => (focused?.id ? one.id === focused.id : one.isEqualNode(focused)))?.focus({ preventScroll: true });
}

let [isBusy, isStale, lookedAt] = [false, false, Date.now()];

async function refresh() {
  isStale = isBusy;
  if (isBusy) return;
  isBusy = true;
  const response = await fetch(SESSION_PATH + location.pathname.replace(SESSION_PATH, "") + location.search).catch(() => null);
  if (response?.redirected) return location.reload();
  const html = response?.ok ? await response.text().catch(() => "") : "";
  all("#offline").forEach((note) => (note.hidden = html !== ""));
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title || document.title;
  for (const fresh of all("[data-live]", page)) {
    const old = document.getElementById(fresh.id);
    if (old) (fresh.dataset.live === "keep" ? keep : swap)(old, fresh);
  }
  tellTime();
  lookedAt = Date.now();
  setTimeout(() => {
    isBusy = false;
    if (isStale) refresh();
  }, 250);
}

/** @type {EventSource | null} */
let events = null;

/** A hidden tab lets go of its stream, since a browser has only six connections to a host. */
function tend() {
  const [watched, polled] = [all("[data-events]")[0], all("[data-poll]")[0]];
  const every = document.hidden || !polled ? IDLE_SECONDS : Number(polled.dataset.poll);
  if ((watched || polled) && Date.now() - lookedAt >= every * 1000) refresh();
  if (document.hidden || events?.readyState === EventSource.CLOSED) {
    events?.close();
    events = null;
  } else if (watched?.dataset.events && !events) {
    events = new EventSource(watched.dataset.events);
    events.onmessage = events.onerror = refresh;
  }
  tellTime();
}

document.addEventListener("submit", (event) => {
  const question = event.target instanceof HTMLElement ? event.target.dataset.confirm : undefined;
  if (event.submitter?.hasAttribute("aria-disabled") || (question && !confirm(question))) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  const active = document.activeElement;
  if (!step || event.ctrlKey || event.metaKey || event.altKey || active?.matches("textarea, select, input:not([type=radio], [type=checkbox])")) return;
  const cards = all(".card");
  cards[Math.max(0, cards.findIndex((card) => card.contains(active)) + step)]?.focus();
});

/** @type {(card: HTMLElement) => (HTMLInputElement | HTMLTextAreaElement)[]} */
const inputs = (card) => all("fieldset:enabled :is(input, textarea)", card).filter((one) => one instanceof HTMLInputElement || one instanceof HTMLTextAreaElement);

/** What is typed on one card outlasts a reload, and the answering of another. */
function keepDrafts() {
  document.addEventListener("input", ({ target }) => {
    const card = target instanceof HTMLElement ? target.closest(".card") : null;
    if (!(card instanceof HTMLElement)) return;
    const draft = inputs(card).map((one) => [one.name + one.getAttribute("value"), one instanceof HTMLInputElement ? one.checked : one.value]);
    sessionStorage.setItem(card.id, JSON.stringify(Object.fromEntries(draft)));
  });
  for (const card of all(".card")) {
    const draft = JSON.parse(sessionStorage.getItem(card.id) ?? "{}");
    for (const one of inputs(card)) {
      const kept = draft[one.name + one.getAttribute("value")];
      if (kept !== undefined) Object.assign(one, one instanceof HTMLInputElement ? { checked: kept } : { value: kept });
    }
  }
}

function signIn() {
  const code = document.querySelector("#sign-in #code");
  if (!(code instanceof HTMLInputElement) || !location.hash.startsWith("#pdk_")) return;
  code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  code.form?.setAttribute("action", `${SESSION_PATH}/sign-in`);
  code.form?.submit();
}

addEventListener("hashchange", signIn);
document.addEventListener("visibilitychange", tend);
document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
setInterval(tend, 1000);
signIn();
keepDrafts();
settle(document);
tend();
