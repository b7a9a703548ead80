// Keeps the parts of a page marked data-live up to date. Every page also works without this script.
const toggle = document.getElementById("pause");
const stale = document.getElementById("stale");
const intervalMs = 2000;
const timeoutMs = 10000;
let paused = false;

function inUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (!selection.isCollapsed && selection.containsNode(part, true));
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(timeoutMs) });
  if (response.redirected) return location.reload(); // the session has ended
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = page.getElementById(part.id);
    if (next && !inUse(part) && !next.isEqualNode(part)) part.replaceWith(next);
  }
}

async function tick() {
  if (!paused && !document.hidden) {
    stale.hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(tick, intervalMs);
}

if (toggle) {
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    toggle.textContent = paused ? "Resume" : "Pause";
  });
  setTimeout(tick, intervalMs);
}
