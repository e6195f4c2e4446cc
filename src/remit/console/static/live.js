// What every page shares: times in the reader's zone, drafts, and updates that leave the reader's place alone.
// The pages work without any script.
export const main = document.querySelector("main");
const stale = document.getElementById("stale");
const TIMEOUT_MILLISECONDS = 30_000;

function roughly(seconds) {
  for (const [unit, size] of [["d", 86400], ["h", 3600]]) {
    if (seconds >= 2 * size) return `${Math.floor(seconds / size).toLocaleString()} ${unit}`;
  }
  return seconds >= 60 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(Math.max(seconds, 0))} s`;
}

export function showTimes(root = document) {
  for (const time of root.querySelectorAll("time")) {
    const at = new Date(time.dateTime);
    const left = (at - Date.now()) / 1000;
    let text = at.toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    if ("age" in time.dataset) text = `${roughly(-left)} ago`;
    if ("left" in time.dataset) {
      text = left > 0 ? `${roughly(left)} left` : "Time is up";
      time.classList.toggle("urgent", left < 3600);
    }
    if (time.textContent !== text) time.textContent = text;
  }
}

// Makes `old` like `fresh`. What has not changed stays, and with it the focus, typed text and open steps.
export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, place) => (before[place] ? morph(before[place], child) : old.append(child)));
  for (const extra of before.slice(after.length)) extra.remove();
}

export function warn(text, link) {
  stale.replaceChildren(text, ...(link ? [" ", link] : []));
  stale.hidden = false;
}

// `isLasting` is true if sending the same again would not help.
export class Trouble extends Error {
  constructor(message, { link, isLasting = false } = {}) {
    super(message);
    Object.assign(this, { link, isLasting });
  }
}

// Gives the response with its page, which is null if that is unchanged. Throws `Trouble` if there is none.
export async function load(url, options) {
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS), ...options });
    text = await response.text();
  } catch {
    throw new Trouble("The console cannot be reached.");
  }
  if (response.status === 401) {
    const base = document.body.dataset.signIn;
    const back = location.pathname.slice(base.length - "/sign-in".length);
    const href = `${base}?${new URLSearchParams({ next: decodeURIComponent(back) })}`;
    const link = Object.assign(document.createElement("a"), { href, textContent: "Sign in again" });
    throw new Trouble("You are no longer signed in. What you typed is kept.", { link });
  }
  if (response.status === 204) return { response, page: null };
  const page = new DOMParser().parseFromString(text, "text/html");
  const problem = page.getElementById("problem");
  if (problem || !page.querySelector("main[data-version]")) {
    const isLasting = response.status <= 500 && ![408, 429].includes(response.status);
    throw new Trouble(problem?.textContent ?? `The server answered with error ${response.status}.`, { isLasting });
  }
  for (const part of page.querySelectorAll("noscript")) part.remove();
  showTimes(page);
  return { response, page };
}

// Calls `update` for as long as the page is open. `pause` gives the milliseconds between calls.
export function watch(update, pause = () => 1000) {
  let timer, failed = false;
  async function tick() {
    try {
      if (!document.hidden) await update();
      if (failed) stale.hidden = true;
      failed = false;
    } catch (trouble) {
      if (!failed) warn(`This page is not updating. ${trouble.message}`, trouble.link);
      failed = true;
    }
    showTimes();
    soon();
  }
  function soon() {
    clearTimeout(timer);
    timer = setTimeout(tick, pause());
  }
  soon();
  return soon;
}

// Typed text is kept for this tab and this person, until they sign out.
const draftKey = (name) => `remit ${document.body.dataset.signIn} ${document.body.dataset.user} ${name}`;

function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null; // it is switched off or full
  }
}

export const drafts = {
  get: (name) => withStorage((storage) => storage.getItem(draftKey(name))),
  set: (name, text) => withStorage((storage) => storage.setItem(draftKey(name), text)),
  drop: (name) => withStorage((storage) => storage.removeItem(draftKey(name))),
};

document.getElementById("sign-out")?.addEventListener("submit", () => {
  withStorage((storage) => {
    for (const key of Object.keys(storage)) if (key.startsWith(draftKey(""))) storage.removeItem(key);
  });
});

export function typedIn(form, submitter) {
  return new URLSearchParams(new FormData(form, submitter));
}

showTimes();
