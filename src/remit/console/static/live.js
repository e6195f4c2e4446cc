// Every page works without this. It keeps pages fresh, and shows times in the reader's own zone.
const main = document.querySelector("main");
const stale = document.getElementById("stale");

function localise() {
  for (const time of document.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  }
}

function offerReload(why) {
  const link = Object.assign(document.createElement("a"), { href: location.href.split("#")[0], textContent: "Reload" });
  stale.replaceChildren(`${why} `, link);
  stale.hidden = false;
}

function swap(live, fresh) {
  const focused = document.activeElement.closest("details")?.id;
  for (const step of live.querySelectorAll("details[open]")) fresh.getElementById(step.id)?.setAttribute("open", "");
  live.replaceWith(fresh.getElementById("live"));
  main.dataset.version = fresh.querySelector("main").dataset.version;
  if (focused) document.getElementById(focused)?.querySelector("summary").focus({ preventScroll: true });
  localise();
}

async function refresh() {
  const response = await fetch(location.href, { headers: { "X-Version": main.dataset.version } });
  if (!response.ok) throw new Error(response.statusText);
  stale.hidden = true;
  if (response.status === 204) return true;
  const live = document.getElementById("live");
  if ("hold" in live.dataset || [...live.querySelectorAll("textarea, select")].some((field) => field.value)) {
    offerReload("This page has changed.");
    return false;
  }
  swap(live, new DOMParser().parseFromString(await response.text(), "text/html"));
  return true;
}

async function watch() {
  const again = document.hidden || (await refresh().catch(() => offerReload("This page cannot update.") || true));
  if (again) setTimeout(watch, 1000);
}

for (const sample of document.querySelectorAll("[data-sample]")) {
  sample.addEventListener("click", () => {
    sample.form.message.value = sample.textContent;
    sample.form.message.focus();
  });
}
localise();
if (main.dataset.version) setTimeout(watch, 500);
