// Every page but the inbox. Its `data-live` parts follow the server, and `data-in-place` forms do not leave it.
import { drafts, load, main, morph, typedIn, warn, watch } from "./live.js";

let posts = 0;
let isPosting = false;

function show(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const wasAtTheEnd = part.scrollHeight - part.scrollTop - part.clientHeight < 40;
    if (fresh) morph(part, fresh);
    if ("follow" in part.dataset && wasAtTheEnd) part.scrollTop = part.scrollHeight;
  }
  main.dataset.version = page.querySelector("main").dataset.version;
}

async function update() {
  const before = posts;
  const { page } = await load(location.href, { headers: { "X-Version": main.dataset.version } });
  if (page && before === posts && !isPosting) show(page);
}

function holdButtons(isHeld) {
  isPosting = isHeld;
  for (const button of document.querySelectorAll("form[data-in-place] button")) {
    button.setAttribute("aria-disabled", isHeld);
  }
}

// A message's id is kept until its answer comes. If the page is reloaded before that, sending it again adds nothing.
const keyOfUnansweredId = (form) => `${form.action} id`;

async function post(form, button) {
  const label = button.textContent;
  const body = typedIn(form, button);
  holdButtons(true);
  button.textContent = form.dataset.busy ?? label;
  if ("draft" in form.dataset) drafts.set(keyOfUnansweredId(form), body.get("form"));
  document.getElementById("stale").hidden = true;
  try {
    // It has no time limit, since the server may be waiting for a model.
    const { page } = await load(form.action, { method: "POST", body, signal: null });
    if (form.popover) form.hidePopover();
    if ("draft" in form.dataset) {
      const field = form.elements.text;
      if (field.value === body.get("text")) field.value = "";
      drafts.drop(keyOfUnansweredId(form));
      form.elements.form.value = page.getElementById(form.id).elements.form.value;
      drafts.set(form.action, field.value);
    } else {
      document.getElementById("state").focus({ preventScroll: true });
    }
    show(page);
  } catch (trouble) {
    warn(trouble.message, trouble.link);
  } finally {
    holdButtons(false);
    button.textContent = label;
    posts += 1;
  }
}

document.addEventListener("submit", (event) => {
  if (!("inPlace" in event.target.dataset)) return;
  event.preventDefault();
  if (!isPosting) post(event.target, event.submitter);
});

for (const form of document.querySelectorAll("form[data-draft]")) {
  const field = form.elements.text;
  field.value = drafts.get(form.action) ?? field.value;
  const [id, freshId] = [form.elements.form, form.elements.form.value];
  const earlierId = drafts.get(keyOfUnansweredId(form));
  id.value = earlierId ?? freshId;
  field.addEventListener("input", () => {
    drafts.set(form.action, field.value);
    if (id.value !== earlierId) return;
    id.value = freshId;
    drafts.drop(keyOfUnansweredId(form));
  });
}
for (const part of document.querySelectorAll("[data-follow]")) part.scrollTop = part.scrollHeight;
for (const sample of document.querySelectorAll("[data-sample]")) {
  sample.addEventListener("click", () => {
    sample.form.elements.message.value = sample.textContent;
    sample.form.elements.message.focus();
  });
}
if (main.dataset.version) watch(update);
