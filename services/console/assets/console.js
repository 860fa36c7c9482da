// @ts-check
// Keeps pages current, shows times in the reader's terms, and adds keyboard shortcuts. Every page
// works without this script.
//
// A page asks for updates with these attributes:
//   data-events="URL"  refresh the page on each server-sent event from the URL
//   data-poll="N"      refresh the page every N seconds
//   data-live="swap"   on a refresh, replace this element
//   data-live="keep"   on a refresh, add this element's new cards and keep its old ones

/**
 * A card's buttons ignore presses for this long after they appear, so that a double click cannot
 * answer the next card.
 */
const BUTTON_DELAY_MS = 600;
/** How often a page is refreshed for the changes that no event announces. */
const IDLE_POLL_SECONDS = 30;
/** The least time between the end of one refresh and the start of the next. */
const REFRESH_GAP_MS = 250;

const MINUTE = 60;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;

/** The session's path, as `session.js` has found it. */
const SESSION_PATH = document.documentElement.dataset.sessionPath ?? "";

/** @type {(selector: string, within?: ParentNode) => HTMLElement[]} */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((element) => element instanceof HTMLElement);
}

// Times

const localTime = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  second: "2-digit",
  hourCycle: "h23",
});

/** @type {(seconds: number) => string} */
function roughDuration(seconds) {
  if (seconds >= 2 * DAY) return `${Math.floor(seconds / DAY)} days`;
  if (seconds >= 2 * HOUR) return `${Math.floor(seconds / HOUR)} hours`;
  if (seconds >= MINUTE) return `${Math.floor(seconds / MINUTE)} min`;
  return `${Math.floor(seconds)} s`;
}

/**
 * Counts down from the seconds that the server said were left, in case the clocks differ.
 * @type {(time: HTMLElement) => string}
 */
function countdownText(time) {
  time.dataset.until ??= String(Date.now() + Number(time.dataset.left) * 1000);
  const left = Math.floor((Number(time.dataset.until) - Date.now()) / 1000);
  if (left <= 0) return "out of time";
  if (left >= HOUR) return `${roughDuration(left)} left`;
  const seconds = String(left % MINUTE).padStart(2, "0");
  return `${Math.floor(left / MINUTE)}:${seconds} left`;
}

/** @type {(time: HTMLElement) => string} */
function timeText(time) {
  if (time.dataset.left) return countdownText(time);
  const at = Date.parse(time.getAttribute("datetime") ?? "");
  if (time.dataset.show === "clock") return localTime.format(at);
  const age = (Date.now() - at) / 1000;
  return age < MINUTE ? "just now" : `${roughDuration(age)} ago`;
}

function updateTimes() {
  for (const time of all("time")) {
    const text = timeText(time);
    if (time.textContent !== text) time.textContent = text;
  }
}

// Live updates

/** @type {(within: ParentNode) => void} */
function disableButtonsBriefly(within) {
  for (const button of all(".card .buttons button", within)) {
    button.setAttribute("aria-disabled", "true");
    setTimeout(() => button.removeAttribute("aria-disabled"), BUTTON_DELAY_MS);
  }
}

/** @type {(card: HTMLElement) => void} */
function markAsGone(card) {
  card.classList.add("gone");
  card.querySelector("fieldset")?.setAttribute("disabled", "");
  const link = document.createElement("a");
  link.href = `${SESSION_PATH}/cards/${card.id.slice("card-".length)}`;
  link.textContent = "It is no longer waiting";
  card.querySelector("header > :last-child")?.replaceWith(link);
}

/**
 * Adds new cards at the end and removes none, so that nothing moves under the pointer and nothing
 * that was typed is lost.
 * @type {(current: HTMLElement, fetched: HTMLElement) => void}
 */
function mergeCards(current, fetched) {
  const fetchedCards = all(".card", fetched);
  for (const card of all(".card:not(.gone)", current)) {
    if (!fetchedCards.some(({ id }) => id === card.id)) markAsGone(card);
  }
  for (const card of fetchedCards) {
    if (document.getElementById(card.id)) continue;
    disableButtonsBriefly(card);
    current.append(card);
  }
}

/**
 * The HTML of each live region as the server last sent it, by the region's id.
 * @type {Map<string, string>}
 */
const serverHtml = new Map(all("[data-live]").map((region) => [region.id, region.outerHTML]));

/** @type {(region: HTMLElement) => boolean} */
function hasSelectedText(region) {
  const selection = getSelection();
  return selection?.isCollapsed === false && region.contains(selection.anchorNode);
}

/**
 * Replaces a region that has changed, and keeps its focus and its scroll positions.
 * @type {(current: HTMLElement, fetched: HTMLElement) => void}
 */
function replaceRegion(current, fetched) {
  if (serverHtml.get(current.id) === fetched.outerHTML || hasSelectedText(current)) return;
  serverHtml.set(current.id, fetched.outerHTML);

  const focused = current.contains(document.activeElement) ? document.activeElement : null;
  const scrollPositions = all("[role=region]", current).map((area) => ({
    left: area.scrollLeft,
    top: area.scrollTop,
  }));
  current.replaceWith(fetched);

  for (const [index, area] of all("[role=region]", fetched).entries()) {
    area.scrollTo(scrollPositions[index] ?? {});
  }
  if (!focused) return;
  const counterpart = all("a, button, [tabindex]", fetched).find((element) =>
    focused.id ? element.id === focused.id : element.isEqualNode(focused),
  );
  counterpart?.focus({ preventScroll: true });
}

/**
 * Updates the page from its fetched HTML, which is empty if the fetch failed.
 * @type {(html: string) => void}
 */
function updatePage(html) {
  for (const note of all("#offline")) note.hidden = html !== "";
  const page = new DOMParser().parseFromString(html, "text/html");
  document.title = page.title || document.title;
  for (const fetched of all("[data-live]", page)) {
    const current = document.getElementById(fetched.id);
    if (!current) continue;
    if (fetched.dataset.live === "keep") mergeCards(current, fetched);
    else replaceRegion(current, fetched);
  }
  updateTimes();
}

let isRefreshing = false;
let needsAnotherRefresh = false;
let lastRefreshTime = Date.now();

/** Fetches this page again. Calls that arrive meanwhile come to one more refresh. */
async function refresh() {
  if (isRefreshing) {
    needsAnotherRefresh = true;
    return;
  }
  isRefreshing = true;
  needsAnotherRefresh = false;

  const url = SESSION_PATH + location.pathname.replace(SESSION_PATH, "") + location.search;
  const response = await fetch(url).catch(() => null);
  // A redirect means that the session has ended.
  if (response?.redirected) return location.reload();
  updatePage(response?.ok ? await response.text().catch(() => "") : "");

  lastRefreshTime = Date.now();
  setTimeout(() => {
    isRefreshing = false;
    if (needsAnotherRefresh) refresh();
  }, REFRESH_GAP_MS);
}

function refreshIfDue() {
  const [polled] = all("[data-poll]");
  const [watched] = all("[data-events]");
  if (!polled && !watched) return;
  const seconds = polled && !document.hidden ? Number(polled.dataset.poll) : IDLE_POLL_SECONDS;
  if (Date.now() - lastRefreshTime >= seconds * 1000) refresh();
}

/** @type {EventSource | null} */
let events = null;

/** Keeps the event stream open, except in a hidden tab: a browser has six connections to a host. */
function maintainEventStream() {
  if (document.hidden || events?.readyState === EventSource.CLOSED) {
    events?.close();
    events = null;
    return;
  }
  const url = all("[data-events]")[0]?.dataset.events;
  if (url && !events) {
    events = new EventSource(url);
    events.onmessage = refresh;
    events.onerror = refresh;
  }
}

function tick() {
  refreshIfDue();
  maintainEventStream();
  updateTimes();
}

// Forms and keys

/**
 * Stops a form whose button is still disabled, or whose question the person does not confirm.
 * @type {(event: SubmitEvent) => void}
 */
function guardSubmit(event) {
  const question = event.target instanceof HTMLElement ? event.target.dataset.confirm : undefined;
  if (event.submitter?.hasAttribute("aria-disabled") || (question && !confirm(question))) {
    event.preventDefault();
  }
}

/**
 * Moves the focus to the next card on `j`, and to the previous one on `k`.
 * @type {(event: KeyboardEvent) => void}
 */
function moveBetweenCards(event) {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  const active = document.activeElement;
  if (active?.matches("textarea, select, input:not([type=radio], [type=checkbox])")) return;
  const cards = all(".card");
  const index = cards.findIndex((card) => card.contains(active));
  cards[Math.max(0, index + step)]?.focus();
}

/** @type {(card: HTMLElement) => (HTMLInputElement | HTMLTextAreaElement)[]} */
function fieldsOf(card) {
  return all("fieldset:enabled :is(input, textarea)", card).filter(
    (field) => field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement,
  );
}

/**
 * The options of one question have the same name, so the key has a field's value too.
 * @type {(field: HTMLInputElement | HTMLTextAreaElement) => string}
 */
function draftKey(field) {
  return field.name + field.getAttribute("value");
}

/**
 * Stores what is typed on a card, so that it outlasts a reload and the answering of another card.
 * @type {(event: Event) => void}
 */
function saveDraft({ target }) {
  const card = target instanceof HTMLElement ? target.closest(".card") : null;
  if (!(card instanceof HTMLElement)) return;
  /** @type {Record<string, string | boolean>} */
  const draft = {};
  for (const field of fieldsOf(card)) {
    draft[draftKey(field)] = field instanceof HTMLInputElement ? field.checked : field.value;
  }
  sessionStorage.setItem(card.id, JSON.stringify(draft));
}

function restoreDrafts() {
  for (const card of all(".card")) {
    const draft = JSON.parse(sessionStorage.getItem(card.id) ?? "{}");
    for (const field of fieldsOf(card)) {
      const saved = draft[draftKey(field)];
      if (saved === undefined) continue;
      if (field instanceof HTMLInputElement) field.checked = saved;
      else field.value = saved;
    }
  }
}

/** Submits the sign-in form with the code after the link's `#`, and takes that out of history. */
function signInFromLink() {
  const code = document.querySelector("#sign-in #code");
  if (!(code instanceof HTMLInputElement) || !location.hash.startsWith("#pdk_")) return;
  code.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  code.form?.setAttribute("action", `${SESSION_PATH}/sign-in`);
  code.form?.submit();
}

// Start-up

addEventListener("hashchange", signInFromLink);
document.addEventListener("submit", guardSubmit);
document.addEventListener("keydown", moveBetweenCards);
document.addEventListener("input", saveDraft);
document.addEventListener("visibilitychange", tick);
// On a narrow screen, the navigation scrolls sideways.
document
  .querySelector("nav [aria-current]")
  ?.scrollIntoView({ block: "nearest", inline: "center" });
setInterval(tick, 1000);
signInFromLink();
restoreDrafts();
disableButtonsBriefly(document);
tick();
