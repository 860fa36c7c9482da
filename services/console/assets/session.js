// @ts-check
// A session's pages are below a secret path, and its cookie is sent nowhere else. This keeps that path in the storage of the
// console's own origin, which no other port can read, and out of the address bar. It runs before the page is drawn.

const STORED_AS = "paddock-session-path";
const { dataset } = document.documentElement;
const here = /^\/s\/[\w-]{22}(?=\/)/.exec(location.pathname)?.[0] ?? "";
dataset.sessionPath = here;

function remember() {
  localStorage.setItem(STORED_AS, here);
  history.replaceState(null, "", location.pathname.slice(here.length) + location.search + location.hash);
}

/** @type {(next: string) => void} */
function resume(next) {
  const stored = localStorage.getItem(STORED_AS);
  if (!stored) return;
  if (stored === here) {
    // The console has just said that this session is over.
    localStorage.removeItem(STORED_AS);
  } else if (location.hash.startsWith("#pdk_")) {
    // The link is tried first. If it has been used, the session that it made goes on.
    dataset.sessionPath = stored;
  } else {
    location.replace(stored + next + location.hash);
  }
}

// A form with no action of its own would go to the address that is shown.
document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && !target.hasAttribute("action")) {
    target.setAttribute("action", here + location.pathname.replace(here, "") + location.search);
  }
});

try {
  if (dataset.signedIn !== undefined) remember();
  if (dataset.next !== undefined) resume(dataset.next);
} catch {
  // With storage forbidden, the path stays in the address bar, and the pages' own links still work.
}
