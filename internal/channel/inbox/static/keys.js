// Keyboard triage. No single key decides: one picks a button, and Enter presses it.
"use strict";

(() => {
  // After a key that means nothing here, someone is typing into the wrong window.
  const STRAY = 1500;
  const KEYS = "?jkoadsecx/";
  let strayAt = -Infinity;
  let picked = null;

  const currentItem = () => document.activeElement.closest("[data-item]");

  function move(step) {
    const items = [...document.querySelectorAll("[data-item]")];
    const at = items.indexOf(currentItem());
    const onward = step > 0 ? items.slice(at + 1) : items.slice(0, at < 0 ? undefined : at).reverse();
    const next = onward.find((item) => !item.classList.contains("over"));
    next?.focus({ preventScroll: true });
    next?.scrollIntoView({ block: "nearest" });
  }

  // A key acts within the chosen item, or on the page; never on an item that nobody chose.
  function controlFor(key) {
    const item = currentItem();
    return [...document.querySelectorAll("[data-key]")].find(
      (control) => control.dataset.key.split(" ").includes(key) && [item, null].includes(control.closest("[data-item]")),
    );
  }

  function release() {
    const item = currentItem();
    document.activeElement.blur();
    item?.focus({ preventScroll: true });
  }

  function use(control) {
    if (control.matches("a, [type=checkbox]")) return control.click();
    control.closest("details")?.setAttribute("open", "");
    control.focus();
    if (control.matches("button")) picked = control;
  }

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.repeat && (key === "Enter" || key === " ") && target.closest("[data-decides]") && !target.matches("textarea")) {
      return event.preventDefault();
    }
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || key === "Shift") return;
    const wasPicked = picked === target;
    picked = null;
    if (key === "Escape" || key === "Enter") strayAt = -Infinity;
    if (key === "Escape") return release();
    if (target.matches("textarea, select, input:not([type=checkbox])")) {
      // The field may be taken away in the middle of a word.
      if (key.length === 1) strayAt = event.timeStamp;
      return;
    }
    if (key === "Enter" && target.matches("[data-item]")) return controlFor("o")?.click();
    if (key.length > 1) return;
    if (wasPicked) {
      event.preventDefault(); // a space would press it
      release();
    }

    if (!KEYS.includes(key) && !controlFor(key)) strayAt = event.timeStamp;
    const control = event.repeat || event.timeStamp - strayAt < STRAY ? null : controlFor(key);
    if (key === "?") document.getElementById("help")?.togglePopover();
    else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
    else if (control) use(control);
    else return;
    event.preventDefault();
  });

  // The second half of a double click was aimed at whatever was there before.
  addEventListener("click", (event) => {
    if (event.detail > 1 && event.target.closest("[data-decides] button")) event.preventDefault();
  });
})();
