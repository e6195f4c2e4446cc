// The open request. Only its reader replaces it, and a button that has just appeared cannot be pressed.
import { guardButtons, isTypingAstray, listenForShortcuts } from "./keys.js";
import { drafts, load, main, morph, typedIn, warn, watch } from "./live.js";
import { markOpen, rowsIn, settleQueue, updateQueue } from "./queue.js";

// Longer than the gap in a double click or tap.
const ARMING_MILLISECONDS = 600;
const RETRY_MILLISECONDS = 3000;
const UNSETTLED = ["waiting_for_worker", "in_progress"];

const byId = (id) => document.getElementById(id);
const openId = () => byId("pane").dataset.request;
const isOpen = () => byId("actions")?.dataset.state === "open";
const buttons = () => [...document.querySelectorAll("#actions button")];
const fields = () => [...document.querySelectorAll("#typed :is(input:not([type=hidden]), select, textarea)")];
// What each button says. The server refuses a decision that would do anything else.
const fingerprints = () => [...document.querySelectorAll("#typed [name^='shown.']")];

// An answer is dropped if its count has moved on since it was asked for. An opening counts as it begins and ends.
let openings = 0;
let redraws = 0;
let redrawTimer;
let armedAt = 0;
let isOpening = false;
let isDeciding = false;
let labelsAreStale = false;
// A form that the server has yet to draw fields for, as after Add or with a kept draft, and the control that asked.
let undrawn = null;
// "redraw" or "decision", while the page says that one could not be sent.
let troubleWith = null;

const isArmed = () => !isOpening && performance.now() >= armedAt;
// What was typed now would be typed into fields that are about to go.
const areFieldsLocked = () => isOpening || isDeciding || undrawn !== null;

function setControls() {
  const isHeld = !isArmed() || areFieldsLocked();
  for (const button of buttons()) {
    button.setAttribute("aria-disabled", isHeld || (labelsAreStale && "fields" in button.dataset));
  }
  for (const button of document.querySelectorAll("#typed [name=remove]")) button.setAttribute("aria-disabled", isHeld);
  if (byId("typed") && (isOpen() || areFieldsLocked())) byId("typed").disabled = areFieldsLocked();
}

function disarm() {
  armedAt = performance.now() + ARMING_MILLISECONDS;
  setControls();
  setTimeout(setControls, ARMING_MILLISECONDS + 20);
}

function refuse(trouble, what = null) {
  byId("refusal").replaceChildren(trouble.message, ...(trouble.link ? [" ", trouble.link] : []));
  byId("refusal").hidden = false;
  troubleWith = what;
  disarm();
  byId("refusal").scrollIntoView({ block: "nearest" });
}

function forgetTrouble() {
  if (troubleWith) byId("refusal").hidden = true;
  troubleWith = null;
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

// The focus goes back to `control`, which asked for new fields, or to the nearest thing to it.
function showFields(page, control) {
  const fresh = page.getElementById("typed");
  if (!fresh) return;
  const before = fields().map((field) => field.id);
  for (const part of byId("typed").querySelectorAll("details[open]")) page.getElementById(part.id).open = true;
  byId("typed").replaceWith(fresh);
  if (!control || document.activeElement !== document.body || isTypingAstray()) return;
  const added = control.name === "add" && fields().find((field) => !before.includes(field.id));
  const addButtons = [...fresh.querySelectorAll("[name=add]")];
  const listsButton = control.name === "remove" && addButtons.findLast((each) => control.value.startsWith(each.value));
  (added || listsButton || byId(control.id))?.focus({ preventScroll: true });
}

function showLabels(page) {
  for (const button of buttons()) {
    const fresh = page.getElementById(button.id);
    if (fresh) button.querySelector(".detail").textContent = fresh.querySelector(".detail").textContent;
  }
  for (const input of fingerprints()) {
    Object.assign(input, { value: page.getElementById(input.id)?.value ?? input.value, disabled: false });
  }
}

function keepDraft() {
  drafts.set(openId(), undrawn?.body ?? typedIn(byId("decision")));
}

function dropRedraws() {
  redraws += 1;
  clearTimeout(redrawTimer);
}

function redrawAfter(milliseconds) {
  dropRedraws();
  labelsAreStale = true;
  setControls();
  redrawTimer = setTimeout(redraw, milliseconds);
}

function redrawFields(body, control) {
  undrawn = { body, control };
  keepDraft();
  redrawAfter(0);
}

// The server reads the form as it would for a decision, so a button says exactly what it would do.
async function redraw() {
  const [number, body] = [redraws, new URLSearchParams(undrawn?.body ?? typedIn(byId("decision")))];
  body.set("redraw", "");
  try {
    const { page } = await load(byId("decision").action, { method: "POST", body });
    if (number !== redraws) return;
    if (undrawn) {
      showFields(page, undrawn.control);
      unlockFields();
    }
    showLabels(page);
    labelsAreStale = false;
    if (troubleWith === "redraw") forgetTrouble();
    setControls();
    showOutcome(page);
  } catch (trouble) {
    if (number !== redraws) return;
    if (undrawn && !trouble.isLasting) {
      redrawTimer = setTimeout(redraw, RETRY_MILLISECONDS);
      return refuse(trouble, "redraw");
    }
    if (undrawn) {
      trouble.message += " Your changes could not be shown, so check the fields.";
      unlockFields();
    }
    for (const button of buttons().filter((each) => "fields" in each.dataset)) {
      button.querySelector(".detail").textContent = "With what is in the fields above";
    }
    for (const input of fingerprints()) input.disabled = true;
    labelsAreStale = false;
    refuse(trouble, "redraw");
  }
}

function unlockFields() {
  undrawn = null;
  disarm();
  keepDraft();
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
    labelsAreStale = false;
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
    refuse(trouble, "decision");
    if (labelsAreStale) redrawAfter(0);
  } finally {
    if (opening === openings) isDeciding = false;
    main.dataset.version = "unknown";
    setControls();
    checkSoon();
  }
}

function arrive() {
  openings += 1;
  [isOpening, isDeciding, labelsAreStale, undrawn, troubleWith] = [false, false, false, null, null];
  markOpen(openId());
  const draft = byId("typed") && drafts.get(openId());
  if (draft) redrawFields(draft);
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
  if (!control || areFieldsLocked()) return false;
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

function leaveTheButtons() {
  if (document.activeElement.closest("#actions")) byId("headline").focus({ preventScroll: true });
}

listenForShortcuts(SHORTCUTS, leaveTheButtons);
guardButtons("#actions", leaveTheButtons);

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
  if (button.name === "choice") decide(button);
  else redrawFields(typedIn(event.target, button), button);
});

document.addEventListener("input", (event) => {
  if (!event.target.closest("#typed")) return;
  if ("redraw" in event.target.dataset) return redrawFields(typedIn(byId("decision")), event.target);
  keepDraft();
  if (event.target.id !== "note") redrawAfter(120);
});

addEventListener("popstate", () => location.hash || location.reload());

// So that a reload shows this request again, and not whichever is then the most urgent.
if (openId() && byId("pane").checkVisibility()) history.replaceState(null, "", byId("decision").action);
const checkSoon = watch(update, () => (UNSETTLED.includes(byId("actions")?.dataset.state) ? 300 : 1500));
arrive();
