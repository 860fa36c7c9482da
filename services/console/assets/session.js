// @ts-check
// A session's pages are below a secret path, and its cookie is sent nowhere else. This script keeps
// that path out of the address bar, in the storage of the console's own origin, which no other port
// can read. It runs before the page is drawn.

const STORAGE_KEY = "paddock-session-path";
const { dataset } = document.documentElement;
/** The session's path in this page's address, or an empty string if it has none. */
const pathInAddress = /^\/s\/[\w-]{22}(?=\/)/.exec(location.pathname)?.[0] ?? "";
dataset.sessionPath = pathInAddress;

/** Moves the session's path from the address bar to storage. */
function storeSession() {
  localStorage.setItem(STORAGE_KEY, pathInAddress);
  const pagePath = location.pathname.slice(pathInAddress.length);
  history.replaceState(null, "", pagePath + location.search + location.hash);
}

/**
 * Goes from the sign-in page to the page `next` within the stored session, if there is one.
 * @type {(next: string) => void}
 */
function resumeSession(next) {
  const storedPath = localStorage.getItem(STORAGE_KEY);
  if (!storedPath) return;
  if (storedPath === pathInAddress) {
    // The console has just said that this session is over.
    localStorage.removeItem(STORAGE_KEY);
  } else if (location.hash.startsWith("#pdk_")) {
    // The sign-in link is tried first. If it has been used, the session that it made goes on.
    dataset.sessionPath = storedPath;
  } else {
    location.replace(storedPath + next + location.hash);
  }
}

// A form with no action would go to the address that is shown, which is outside the session.
document.addEventListener("submit", ({ target }) => {
  if (target instanceof HTMLFormElement && !target.hasAttribute("action")) {
    const pagePath = location.pathname.replace(pathInAddress, "");
    target.setAttribute("action", pathInAddress + pagePath + location.search);
  }
});

try {
  if (dataset.signedIn !== undefined) storeSession();
  if (dataset.next !== undefined) resumeSession(dataset.next);
} catch {
  // With storage forbidden, the path stays in the address bar, and the pages' own links still work.
}
