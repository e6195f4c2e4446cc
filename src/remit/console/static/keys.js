// The keyboard. Words that are typed while no field has the focus must not work as shortcuts or press a button.

// Longer than the gap between two letters of a sentence.
const TYPING_MILLISECONDS = 1500;

let typingUntil = 0;
let lastStrayKey;

export const isTypingAstray = () => performance.now() < typingUntil;

// `shortcuts` has a function for each key. One that returns false could not be used, so what follows is text.
// `onStrayText` is called for each key of such text.
export function listenForShortcuts(shortcuts, onStrayText) {
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" || event.key === "Tab") typingUntil = 0;
    if (event.target.matches("input, select, textarea")) {
      if (event.key === "Escape") event.target.blur();
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const isCharacter = event.key.length === 1;
    if (isTypingAstray()) {
      if (!isCharacter && event.key !== "Enter") return;
      event.preventDefault();
      if (event.key === lastStrayKey) return; // somebody who tries a shortcut again must not keep it from working
    } else if (Object.hasOwn(shortcuts, event.key)) {
      event.preventDefault();
      if (shortcuts[event.key]() !== false) return;
    } else if (!isCharacter || event.key === " ") {
      return;
    }
    [typingUntil, lastStrayKey] = [performance.now() + TYPING_MILLISECONDS, event.key];
    onStrayText();
  });
  document.addEventListener("pointerdown", () => (typingUntil = 0));
}

// Within `selector`, a key that is held down presses nothing. Nor does a space, which is part of any sentence,
// unless Tab has just led there. `onStraySpace` is called for each space that is ignored.
export function guardButtons(selector, onStraySpace) {
  let isAfterTab = false;
  document.addEventListener("pointerdown", () => (isAfterTab = false));
  document.addEventListener("keydown", (event) => {
    const isStraySpace = event.key === " " && !isAfterTab;
    isAfterTab = event.key === "Tab";
    if (!event.target.closest(selector)) return;
    if (event.repeat || isStraySpace) event.preventDefault();
    if (isStraySpace) onStraySpace();
  });
}
