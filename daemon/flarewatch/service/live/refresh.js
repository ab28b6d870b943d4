// Keeps the page current, and says so when it cannot.
const POLL_MS = 2000;
const STALE_MS = 10000;

const banner = document.getElementById("health");
let version = banner.dataset.version;
let health = { style: banner.className, text: banner.textContent };
let confirmed = new Date();

async function get(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(6 * STALE_MS) });
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

async function replaceContent() {
  const text = await (await get(location.pathname)).text();
  const page = new DOMParser().parseFromString(text, "text/html");
  const opened = [...document.querySelectorAll("details")].map((each) => each.open);
  page.querySelectorAll("details").forEach((each, i) => (each.open = opened[i] ?? each.open));
  document.querySelector("main").replaceWith(page.querySelector("main"));
  document.title = page.title;
  version = page.getElementById("health").dataset.version;
}

async function poll() {
  try {
    health = await (await get("health.json")).json();
    if (health.version !== version) await replaceContent();
    confirmed = new Date();
  } catch {
    // The banner turns stale by itself.
  }
  setTimeout(poll, POLL_MS);
}

function showHealth() {
  const stale = new Date() - confirmed > STALE_MS;
  const time = `${confirmed.toISOString().slice(11, 19)} UTC`;
  banner.className = stale ? "flare" : health.style;
  banner.textContent = stale
    ? `STALE: no answer from the daemon since ${time}. What follows may be out of date.`
    : `${health.text} Checked at ${time}.`;
  document.querySelector("main").style.opacity = stale ? 0.5 : 1;
}

setTimeout(poll, POLL_MS);
setInterval(showHealth, 500);
