// The open request. Only its reader replaces it, and a button that has just appeared cannot be pressed.
import { drafts, load, main, morph, typedIn, warn, watch } from "./live.js";
import { markOpen, rowsIn, settleQueue, updateQueue } from "./queue.js";

// Longer than the gap in a double click or tap.
const ARMING_MILLISECONDS = 600;
const UNSETTLED = ["waiting_for_worker", "in_progress"];

const byId = (id) => document.getElementById(id);
const openId = () => byId("pane").dataset.request;
const buttons = () => [...document.querySelectorAll("#actions button")];

// Each counts the changes to the pane, so that an answer to an earlier state of it is dropped. An opening counts
// when it begins and again when it ends, since the old request can be typed in until then.
let openings = 0;
let edits = 0;
let armedAt = 0;
let isOpening = false;
let isDeciding = false;
let labelsAreStale = false;
let labelTimer;

const isArmed = () => !isOpening && performance.now() >= armedAt;

function setButtons() {
  const isHeld = isDeciding || !isArmed();
  for (const button of buttons()) {
    button.setAttribute("aria-disabled", isHeld || (labelsAreStale && "fields" in button.dataset));
  }
}

function disarm() {
  armedAt = performance.now() + ARMING_MILLISECONDS;
  setButtons();
  setTimeout(setButtons, ARMING_MILLISECONDS + 20);
}

function refuse(trouble) {
  byId("refusal").replaceChildren(trouble.message, ...(trouble.link ? [" ", trouble.link] : []));
  byId("refusal").hidden = false;
  disarm();
  byId("refusal").scrollIntoView({ block: "nearest" });
}

// The outcome takes the buttons' place and size, and the fields stay as they were typed.
function showOutcome(page) {
  const [actions, fresh] = [byId("actions"), page.getElementById("actions")];
  if (!actions || page.getElementById("pane").dataset.request !== openId() || fresh.dataset.state === "open") return;
  const hadFocus = actions.contains(document.activeElement) && actions.dataset.state === "open";
  const height = actions.offsetHeight;
  if (actions.dataset.state === "open") disarm();
  morph(actions, fresh);
  actions.style.minHeight = `${height}px`;
  for (const field of byId("typed")?.elements ?? []) {
    if (field.matches("input:not([type=checkbox]), textarea")) field.readOnly = true;
    else field.disabled = true;
  }
  for (const fault of document.querySelectorAll("#typed .fault")) fault.style.visibility = "hidden";
  if (hadFocus) byId("outcome").focus({ preventScroll: true });
}

// The labels are taken from the same page, so that they describe these fields.
function showFields(page) {
  const [fresh, focused] = [page.getElementById("typed"), document.activeElement.id];
  if (!fresh) return;
  for (const part of byId("typed").querySelectorAll("details[open]")) page.getElementById(part.id).open = true;
  byId("typed").replaceWith(fresh);
  byId(focused)?.focus({ preventScroll: true });
  showLabels(page);
}

function showLabels(page) {
  for (const button of buttons()) {
    const fresh = page.getElementById(button.id);
    if (fresh) button.querySelector(".detail").textContent = fresh.querySelector(".detail").textContent;
  }
  labelsAreStale = false;
  setButtons();
}

function keepDraft() {
  drafts.set(openId(), typedIn(byId("decision")));
}

// The server reads the form as it would for a decision, so a button says exactly what it would do.
async function redraw({ body = typedIn(byId("decision")), fields = false } = {}) {
  const [opening, edit, typed] = [openings, edits, byId("typed")];
  body.set("redraw", "");
  labelsAreStale = true;
  setButtons();
  try {
    const { page } = await load(byId("decision").action, { method: "POST", body });
    if (opening !== openings) return;
    if (edit !== edits) {
      // More was typed meanwhile, and the new fields must hold that too.
      const now = typedIn(byId("decision"));
      for (const name of ["add", "remove"]) if (body.has(name)) now.set(name, body.get(name));
      return fields ? redraw({ body: now, fields }) : undefined;
    }
    if (fields) {
      showFields(page);
      disarm();
      keepDraft();
    } else if (typed.isConnected) {
      showLabels(page);
    }
    showOutcome(page);
  } catch (trouble) {
    if (opening !== openings) return;
    for (const button of buttons().filter((each) => "fields" in each.dataset)) {
      button.querySelector(".detail").textContent = "With what is in the fields above";
    }
    labelsAreStale = false;
    refuse(trouble);
  }
}

async function decide(button) {
  const [form, id, opening, edit] = [byId("decision"), openId(), openings, edits];
  isDeciding = true;
  setButtons();
  byId("refusal").hidden = true;
  try {
    const { response, page } = await load(form.action, { method: "POST", body: typedIn(form, button) });
    if (response.ok) drafts.drop(id);
    const refusal = page.getElementById("refusal").textContent;
    if (opening !== openings) return response.ok ? undefined : warn(refusal);
    if (!response.ok) {
      if (edit === edits) showFields(page);
      if (page.getElementById("actions").dataset.state !== "open") byId("actions").before(byId("refusal"));
      refuse({ message: refusal });
    }
    showOutcome(page);
    updateQueue(page);
  } catch (trouble) {
    if (!trouble.link) trouble.message += " If your decision was stored, this page will show it.";
    if (opening === openings) refuse(trouble);
    else warn(trouble.message, trouble.link);
  } finally {
    [isDeciding, main.dataset.version] = [false, "unknown"];
    setButtons();
    checkSoon();
  }
}

function arrive() {
  openings += 1;
  clearTimeout(labelTimer);
  [isOpening, labelsAreStale] = [false, false];
  disarm();
  markOpen(openId());
  const draft = byId("typed") && drafts.get(openId());
  if (draft) redraw({ body: new URLSearchParams(draft), fields: true });
}

async function open(url) {
  const opening = ++openings;
  markOpen(new URL(url).pathname.split("/").pop());
  isOpening = true;
  setButtons();
  try {
    const { page } = await load(url);
    if (opening !== openings) return;
    const focusWasInside = byId("pane").contains(document.activeElement);
    byId("pane").replaceWith(page.getElementById("pane"));
    main.classList.add("picked");
    history.pushState(null, "", url);
    if (focusWasInside || !byId("queue").checkVisibility()) byId("headline").focus();
  } catch (trouble) {
    warn(trouble.message, trouble.link);
  }
  if (opening === openings) arrive();
}

async function update() {
  const opening = openings;
  const url = byId("decision")?.action ?? location.href;
  const { page } = await load(url, { headers: { "X-Version": main.dataset.version } });
  if (page && opening === openings && !isDeciding) {
    main.dataset.version = page.querySelector("main").dataset.version;
    updateQueue(page);
    showOutcome(page);
  }
  settleQueue();
}

function move(step) {
  const rows = rowsIn(document);
  const here = rows.findIndex((row) => row.hasAttribute("aria-current"));
  const ahead = step > 0 ? rows.slice(here + 1) : rows.slice(0, Math.max(here, 0)).reverse();
  const next = ahead.find((row) => !row.classList.contains("gone"));
  next?.focus();
  if (next) open(next.href);
}

// None of these decides anything.
const SHORTCUTS = {
  j: () => move(1),
  k: () => move(-1),
  "/": () => byId("search").focus(),
  e: () => {
    const field = document.querySelector("#typed :is(input:not([type=hidden]), select, textarea)");
    field?.closest("details")?.setAttribute("open", "");
    field?.focus();
  },
  n: () => byId("note")?.focus(),
  d: () => buttons()[0]?.focus(),
  "?": () => byId("keys").togglePopover(),
};

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.target.closest("#actions")) return event.preventDefault();
  if (event.target.matches("input, select, textarea")) {
    if (event.key === "Escape") event.target.blur();
  } else if (event.key in SHORTCUTS && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    SHORTCUTS[event.key]();
  }
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.closest("#actions") && !isArmed()) return event.preventDefault();
  if (!link.dataset.request) return;
  event.preventDefault();
  open(link.href);
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "decision") return;
  event.preventDefault();
  const button = event.submitter;
  if (button?.name !== "choice") redraw({ body: typedIn(event.target, button), fields: true });
  else if (button.getAttribute("aria-disabled") !== "true") decide(button);
});

document.addEventListener("input", (event) => {
  if (!event.target.closest("#typed")) return;
  edits += 1;
  keepDraft();
  if ("redraw" in event.target.dataset) return redraw({ fields: true });
  if (event.target.id === "note" && !labelsAreStale) return;
  labelsAreStale = true;
  setButtons();
  clearTimeout(labelTimer);
  labelTimer = setTimeout(() => byId("typed") && redraw(), 120);
});

addEventListener("popstate", () => location.hash || location.reload());

// So that a reload shows this request again, and not whichever is then the most urgent.
if (openId() && byId("pane").checkVisibility()) history.replaceState(null, "", byId("decision").action);
const checkSoon = watch(update, () => (UNSETTLED.includes(byId("actions")?.dataset.state) ? 300 : 1500));
arrive();
