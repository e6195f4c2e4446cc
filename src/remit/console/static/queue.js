// The queue. A row that has left it keeps its place, and new rows wait until nothing would move under a hand.
const queue = document.getElementById("queue");
const offer = document.getElementById("fresh");
let waiting = null;

export const rowsIn = (root) => [...root.querySelectorAll("#rows a[data-request]")];
const idsIn = (root) => rowsIn(root).map((row) => row.dataset.request);

export function markOpen(id) {
  for (const row of rowsIn(document)) {
    if (row.dataset.request === id) row.setAttribute("aria-current", "true");
    else row.removeAttribute("aria-current");
  }
}

function isInUse() {
  const rows = document.getElementById("rows");
  // A finger gives no sign before it lands.
  const mayBeTapped = rows.checkVisibility() && matchMedia("(any-pointer: coarse)").matches;
  return idsIn(document).length > 0 && (mayBeTapped || queue.matches(":hover") || rows.matches(":focus-within"));
}

function takeWaiting() {
  const rows = document.getElementById("rows");
  const scrolled = rows.scrollTop;
  rows.replaceChildren(...waiting.childNodes);
  rows.scrollTop = scrolled;
  [waiting, offer.hidden] = [null, true];
  markOpen(document.getElementById("pane").dataset.request);
}

export function updateQueue(page) {
  document.getElementById("count").textContent = page.getElementById("count").textContent;
  document.title = page.title;
  const [shown, now] = [idsIn(document), idsIn(page)];
  for (const row of rowsIn(document)) row.classList.toggle("gone", !now.includes(row.dataset.request));
  const arrivals = rowsIn(page).filter((row) => !shown.includes(row.dataset.request));
  const urgent = arrivals.filter((row) => row.querySelector(".urgent")).length;
  offer.textContent = arrivals.length ? `Show ${arrivals.length} more${urgent ? `, ${urgent} urgent` : ""}` : "Tidy up";
  waiting = shown.join() === now.join() ? null : page.getElementById("rows");
  offer.hidden = !waiting;
  settleQueue();
}

export function settleQueue() {
  if (waiting && !isInUse()) takeWaiting();
}

offer.addEventListener("click", takeWaiting);
