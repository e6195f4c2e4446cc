// The open request. Only its reader replaces it, and a button that has just appeared cannot be pressed.
import { listenForShortcuts } from "./keys.js";
import { drafts, load, main, morph, typedIn, warn, watch } from "./live.js";
import { markOpen, rowsIn, settleQueue, updateQueue } from "./queue.js";

// Longer than the gap in a double click or tap.
const ARMING_MILLISECONDS = 600;
const UNSETTLED = ["waiting_for_worker", "in_progress"];

const byId = (id) => document.getElementById(id);
const openId = () => byId("pane").dataset.request;
const isOpen = () => byId("actions")?.dataset.state === "open";
const buttons = () => [...document.querySelectorAll("#actions button")];
const fields = () => [...document.querySelectorAll("#typed :is(input:not([type=hidden]), select, textarea)")];

// An answer is dropped if its count has moved on since it was asked for. An opening counts as it begins and ends.
let openings = 0;
let redraws = 0;
let redrawTimer;
let armedAt = 0;
let isOpening = false;
let isDeciding = false;
let isTroubleShown = false;

// What the server has yet to draw. Every redraw asks for all of it, so only the latest answer is needed.
const NOTHING = { labels: false, fields: false, rowButton: null, draft: null };
let undrawn = { ...NOTHING };

const isArmed = () => !isOpening && performance.now() >= armedAt;
// What was typed now would be typed into fields that are about to go.
const areFieldsLocked = () => isOpening || isDeciding || undrawn.draft !== null;

function setControls() {
  const isHeld = !isArmed() || areFieldsLocked() || undrawn.rowButton !== null;
  for (const button of buttons()) {
    button.setAttribute("aria-disabled", isHeld || (undrawn.labels && "fields" in button.dataset));
  }
  for (const button of document.querySelectorAll("#typed button")) {
    button.setAttribute("aria-disabled", undrawn.rowButton !== null || (button.name === "remove" && !isArmed()));
  }
  if (byId("typed") && (isOpen() || areFieldsLocked())) byId("typed").disabled = areFieldsLocked();
}

function disarm() {
  armedAt = performance.now() + ARMING_MILLISECONDS;
  setControls();
  setTimeout(setControls, ARMING_MILLISECONDS + 20);
}

function refuse(trouble) {
  byId("refusal").replaceChildren(trouble.message, ...(trouble.link ? [" ", trouble.link] : []));
  byId("refusal").hidden = false;
  isTroubleShown = trouble instanceof Error;
  disarm();
  byId("refusal").scrollIntoView({ block: "nearest" });
}

function forgetTrouble() {
  if (isTroubleShown) byId("refusal").hidden = true;
  isTroubleShown = false;
}

// The outcome takes the buttons' place and size, and the fields stay as they were typed.
function showOutcome(page) {
  const [actions, fresh] = [byId("actions"), page.getElementById("actions")];
  if (!actions || page.getElementById("pane").dataset.request !== openId() || fresh.dataset.state === "open") return;
  const hadFocus = actions.contains(document.activeElement) && isOpen();
  const height = actions.offsetHeight;
  if (isOpen()) disarm();
  morph(actions, fresh);
  actions.style.minHeight = `${height}px`;
  for (const field of byId("typed")?.elements ?? []) {
    if (field.matches("input:not([type=checkbox]), textarea")) field.readOnly = true;
    else field.disabled = true;
  }
  for (const fault of document.querySelectorAll("#typed .fault")) fault.style.visibility = "hidden";
  forgetTrouble();
  if (hadFocus) byId("outcome").focus({ preventScroll: true });
}

function showFields(page) {
  const [fresh, focused] = [page.getElementById("typed"), document.activeElement];
  if (!fresh) return;
  const before = fields().map((field) => field.id);
  for (const part of byId("typed").querySelectorAll("details[open]")) page.getElementById(part.id).open = true;
  byId("typed").replaceWith(fresh);
  const added = focused.name === "add" && fields().find((field) => !before.includes(field.id));
  (added || byId(focused.id))?.focus({ preventScroll: true });
}

function showLabels(page) {
  for (const button of buttons()) {
    const fresh = page.getElementById(button.id);
    if (fresh) button.querySelector(".detail").textContent = fresh.querySelector(".detail").textContent;
  }
}

// With the Add or Remove that has been pressed, if the fields do not show it yet.
function formAsTyped() {
  if (undrawn.draft !== null) return new URLSearchParams(undrawn.draft);
  return typedIn(byId("decision"), undrawn.rowButton);
}

function keepDraft() {
  drafts.set(openId(), formAsTyped());
}

function dropRedraws() {
  redraws += 1;
  clearTimeout(redrawTimer);
}

function redrawAfter(milliseconds) {
  dropRedraws();
  undrawn.labels = true;
  setControls();
  redrawTimer = setTimeout(redraw, milliseconds);
}

// The server reads the form as it would for a decision, so a button says exactly what it would do.
async function redraw() {
  const [number, body] = [redraws, formAsTyped()];
  body.set("redraw", "");
  try {
    const { page } = await load(byId("decision").action, { method: "POST", body });
    if (number !== redraws) return;
    const hasNewFields = undrawn.fields;
    undrawn = { ...NOTHING };
    if (hasNewFields && page.getElementById("typed")) {
      showFields(page);
      keepDraft();
      disarm();
    }
    showLabels(page);
    forgetTrouble();
    setControls();
    showOutcome(page);
  } catch (trouble) {
    if (number !== redraws) return;
    if (undrawn.draft !== null) {
      redrawTimer = setTimeout(redraw, 3000);
    } else {
      for (const button of buttons().filter((each) => "fields" in each.dataset)) {
        button.querySelector(".detail").textContent = "With what is in the fields above";
      }
      [undrawn.labels, undrawn.rowButton] = [false, null];
      keepDraft();
    }
    refuse(trouble);
  }
}

async function decide(button) {
  const [form, id, opening] = [byId("decision"), openId(), openings];
  const [body, headline] = [typedIn(form, button), byId("headline").textContent.trim()];
  dropRedraws();
  isDeciding = true;
  setControls();
  byId("refusal").hidden = true;
  try {
    const { response, page } = await load(form.action, { method: "POST", body });
    if (response.ok) drafts.drop(id);
    const refusal = page.getElementById("refusal").textContent;
    if (opening !== openings) return response.ok ? undefined : warn(`“${headline}”: ${refusal}`);
    undrawn = { ...NOTHING };
    if (!response.ok) {
      showFields(page);
      showLabels(page);
      if (page.getElementById("actions").dataset.state !== "open") byId("actions").before(byId("refusal"));
      refuse({ message: refusal });
    }
    showOutcome(page);
    updateQueue(page);
  } catch (trouble) {
    if (!trouble.link) trouble.message += " If your decision was stored, this page will show it.";
    if (opening !== openings) return warn(`“${headline}”: ${trouble.message}`, trouble.link);
    refuse(trouble);
    if (undrawn.labels) redrawAfter(0);
  } finally {
    [isDeciding, main.dataset.version] = [false, "unknown"];
    setControls();
    checkSoon();
  }
}

function arrive() {
  openings += 1;
  [isOpening, isTroubleShown, undrawn] = [false, false, { ...NOTHING }];
  markOpen(openId());
  const draft = byId("typed") && drafts.get(openId());
  if (draft) {
    undrawn = { ...NOTHING, fields: true, draft };
    redrawAfter(0);
  }
  disarm();
}

async function open(url) {
  const opening = ++openings;
  const focusWasInside = byId("pane").contains(document.activeElement);
  markOpen(new URL(url).pathname.split("/").pop());
  dropRedraws();
  isOpening = true;
  setControls();
  try {
    const { page } = await load(url);
    if (opening !== openings) return;
    byId("pane").replaceWith(page.getElementById("pane"));
    main.classList.add("picked");
    history.pushState(null, "", url);
    const isFocusLost = focusWasInside && document.activeElement === document.body;
    if (isFocusLost || !byId("queue").checkVisibility()) byId("headline").focus();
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

// Returns whether it has the focus.
function goTo(control) {
  if (!control || areFieldsLocked() || undrawn.rowButton) return false;
  control.closest("details")?.setAttribute("open", "");
  control.focus();
  return document.activeElement === control;
}

// None of these decides anything.
const SHORTCUTS = {
  j: () => move(1),
  k: () => move(-1),
  "/": () => byId("search").focus(),
  e: () => goTo(fields()[0]),
  n: () => goTo(byId("note")),
  d: () => goTo(buttons()[0]),
  "?": () => void byId("keys").togglePopover(),
};

listenForShortcuts(SHORTCUTS, () => {
  if (document.activeElement.closest("#actions")) byId("headline").focus({ preventScroll: true });
});

document.addEventListener("keydown", (event) => {
  if (event.repeat && event.target.closest("#actions")) event.preventDefault();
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
  if (!button || button.getAttribute("aria-disabled") === "true") return;
  if (button.name === "choice") return decide(button);
  [undrawn.fields, undrawn.rowButton] = [true, button];
  keepDraft();
  redrawAfter(0);
});

document.addEventListener("input", (event) => {
  if (!event.target.closest("#typed")) return;
  keepDraft();
  if ("redraw" in event.target.dataset) undrawn.fields = true;
  if (event.target.id !== "note" || undrawn.labels) redrawAfter(120);
});

addEventListener("popstate", () => location.hash || location.reload());

// So that a reload shows this request again, and not whichever is then the most urgent.
if (openId() && byId("pane").checkVisibility()) history.replaceState(null, "", byId("decision").action);
const checkSoon = watch(update, () => (UNSETTLED.includes(byId("actions")?.dataset.state) ? 300 : 1500));
arrive();
