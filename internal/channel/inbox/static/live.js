// Keeps a page up to date. The server renders everything; this only moves its
// markup, and never in a way that puts a button where something else was.
"use strict";

(() => {
  const MOST_SHOWN = 100;
  const UNSETTLED = ".over[id]:has(footer :is(.pending, .approved, .running))";
  const SOON = 15 * 60e3;
  // How long a button that has just appeared stays disabled.
  const SETTLE = 800;

  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
  const ahead = Number(document.body.dataset.now) - Date.now();
  const title = document.title;
  const onQueue = document.querySelector("[data-queue]") !== null;

  function element(tag, className, text) {
    return Object.assign(document.createElement(tag), { className, textContent: text });
  }

  let toastTimer;
  function toast(text, stays) {
    const box = document.getElementById("toast");
    box.textContent = text;
    clearTimeout(toastTimer);
    if (!stays) toastTimer = setTimeout(() => (box.textContent = ""), 5000);
  }

  function span(ms) {
    const seconds = Math.max(0, Math.round(ms / 1000));
    const minutes = Math.round(seconds / 60);
    const hours = Math.floor(minutes / 60);
    const two = (big, unit, small, smallUnit) => big + unit + (small ? ` ${small}${smallUnit}` : "");
    if (seconds < 60) return `${seconds}s`;
    if (minutes < 60) return `${minutes}m`;
    return hours < 48 ? two(hours, "h", minutes % 60, "m") : two(Math.floor(hours / 24), "d", hours % 24, "h");
  }

  function countDown() {
    for (const due of all("[data-until]")) {
      const left = due.dataset.until - Date.now() - ahead;
      const text = `${span(left)} left`;
      if (due.textContent !== text) due.textContent = text;
      due.classList.toggle("urgent", left < SOON);
    }
  }

  const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
  function localize(root) {
    for (const time of all("time", root)) time.textContent = localTime.format(new Date(time.dateTime));
    return root;
  }

  function settle(root) {
    const controls = all("[data-decides] button, [data-decides] input:not([type=hidden])", root);
    for (const control of controls) control.disabled = true;
    setTimeout(() => controls.forEach((control) => (control.disabled = false)), SETTLE);
    return localize(root);
  }

  // The queue.

  const waiting = () => all("[data-queue] .card:not(.over)");

  function closeCard(card, fresh) {
    const hadFocus = card.contains(document.activeElement);
    const footer = card.querySelector("footer");
    const open = element("a", "button", "Open");
    open.href = card.querySelector("h2 a").href;
    card.classList.add("over");
    for (const tick of all(".tick input", card)) Object.assign(tick, { checked: false, disabled: true });
    footer.replaceChildren(element("p", "notice", ""), open);
    noteOn(card, fresh);
    if (hadFocus) card.focus({ preventScroll: true });
  }

  function noteOn(card, fresh) {
    Object.assign(card.querySelector("footer .notice"), { className: `notice ${fresh.dataset.state}`, textContent: fresh.dataset.note });
  }

  // A vote changes a card's words. They stay as they are where that would change its height.
  function reword(card, fresh) {
    const [old, next] = [card.querySelector(".why"), fresh.querySelector(".why")];
    if (!old || old.textContent === next.textContent) return;
    const [height, copy] = [card.offsetHeight, document.importNode(next, true)];
    old.replaceWith(copy);
    if (card.offsetHeight !== height) copy.replaceWith(old);
  }

  function updateQueue(page) {
    const freshOf = (card) => page.getElementById(card.id);
    for (const card of waiting()) {
      const fresh = freshOf(card);
      if (fresh && fresh.dataset.version !== card.dataset.version) closeCard(card, fresh);
      else if (fresh) reword(card, fresh);
    }
    for (const card of all("[data-queue] .over[id]")) if (freshOf(card)) noteOn(card, freshOf(card));

    const arrivals = document.getElementById("arrivals");
    for (const fresh of all("[data-queue] > .card", page)) {
      const shown = document.getElementById(fresh.id);
      // What waits for this person again, as after an edit, is a new card.
      if (shown && (shown.dataset.version === fresh.dataset.version || !("mine" in fresh.dataset))) continue;
      if (waiting().length >= MOST_SHOWN) break;
      for (const old of shown ? [shown, ...all("[id]", shown)] : []) old.removeAttribute("id");
      document.querySelector("[data-empty]")?.remove();
      arrivals.hidden = false;
      arrivals.append(settle(document.importNode(fresh, true)));
      unseen.add(arrivals.lastChild);
      seen.observe(arrivals.lastChild);
    }
    announce();
  }

  const unseen = new Set();
  const seen = new IntersectionObserver((entries) => {
    for (const entry of entries) if (entry.isIntersecting) unseen.delete(entry.target);
    announce();
  });

  function announce() {
    const below = [...unseen].filter((card) => !card.classList.contains("over") && card.getBoundingClientRect().top > innerHeight);
    Object.assign(document.getElementById("arrived"), { hidden: below.length === 0, textContent: `${below.length} new ↓`, hash: below[0]?.id ?? "" });
    document.title = waiting().length ? `(${waiting().length}) ${title}` : title;
  }

  // A form of the queue is sent from here, so that the other cards stay where they are.
  async function send(form) {
    const buttons = all("button", form.closest(".card") ?? form);
    const body = new URLSearchParams(new FormData(form));
    const card = form.closest(".card");
    card?.focus({ preventScroll: true });
    for (const button of buttons) button.disabled = true;
    try {
      const response = await fetch(form.getAttribute("action"), { method: "POST", body });
      const outcome = (await parse(response)).querySelector("[data-outcome]")?.textContent;
      if (!response.ok || !card) toast(outcome ?? "That did not work.");
      if (response.ok && !card) form.reset();
      // The card's buttons stay off until the next look at the queue takes them away.
      if (response.ok && card) return wake();
    } catch {
      toast("The server did not answer. The card will show whether this was saved.");
    }
    for (const button of buttons) button.disabled = false;
    wake();
  }

  // The page of one call or thread.

  function withdraw(main, note) {
    const notice = element("p", "notice warn", `${note}. `);
    notice.role = "alert";
    notice.dataset.withdrawn = "";
    notice.append(Object.assign(element("a", "", "See it as it is now"), { href: main.dataset.href }));
    main.querySelector("[data-decides], [data-withdrawn]")?.replaceWith(notice);
  }

  function updateOne(page) {
    const main = document.querySelector("main");
    const fresh = page.querySelector("main");
    if (fresh.dataset.version === main.dataset.version) {
      for (const part of all("[data-part]", main)) part.replaceWith(localize(fresh.querySelector(`[data-part="${part.dataset.part}"]`)));
      return;
    }
    const inUse = main.querySelector("[data-decides], [data-withdrawn]") !== null;
    const edited = fresh.dataset.state === "pending" && fresh.dataset.digest !== main.dataset.digest;
    const drafting = "draft" in main.dataset || main.querySelector("[name=answer]")?.value;
    if (drafting || (edited && inUse)) withdraw(main, fresh.dataset.note);
    else main.replaceWith(settle(fresh));
  }

  // Following the server.

  let wake = () => {};

  function pause(ms) {
    return new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, ms);
    });
  }

  async function follow(address, seq) {
    for (let lost = false; ; ) {
      const headers = { "Sayso-After": seq };
      // A hidden tab holds no connection: a browser allows only a few to one server.
      if (!document.hidden && !lost) headers["Sayso-Wait"] = "1";
      if (onQueue) headers["Sayso-Shown"] = [...waiting(), ...all(UNSETTLED)].map((card) => card.id).join(" ");
      const stop = new AbortController();
      document.onvisibilitychange = () => (document.hidden ? stop.abort() : wake());
      try {
        const response = await fetch(address, { headers, cache: "no-store", signal: stop.signal });
        if (response.status === 401 || response.status === 403) {
          for (const control of all("[data-decides]")) control.remove();
          return toast("Your sign-in has ended. Reload the page.", true);
        }
        if (!response.ok) throw new Error(response.statusText);
        if (lost) toast("");
        lost = false;
        if (response.status === 200) {
          const page = await parse(response);
          seq = page.body.dataset.seq;
          (onQueue ? updateQueue : updateOne)(page);
        }
      } catch {
        if (!stop.signal.aborted) lost = true;
        if (lost && !leaving) toast("No connection to the server. This page may be out of date.", true);
      }
      await pause(document.hidden ? 20e3 : lost ? 3000 : onQueue ? 700 : 200);
    }
  }

  let leaving = false;
  addEventListener("beforeunload", () => (leaving = true));
  addEventListener("pageshow", () => (leaving = false));

  if (onQueue) {
    announce();
    // A floating control that goes away may leave a button under a click that was aimed at it.
    let uncoveredAt = -Infinity;
    const floating = new Set();
    const sizes = new ResizeObserver((entries) => {
      for (const { target, contentRect } of entries) {
        if (contentRect.width > 0) floating.add(target);
        else if (floating.delete(target)) uncoveredAt = performance.now();
      }
    });
    for (const control of all("#several, #arrived")) sizes.observe(control);
    addEventListener("click", (event) => {
      if (event.detail > 0 && event.timeStamp - uncoveredAt < SETTLE && event.target.closest(".card button")) event.preventDefault();
    });
    addEventListener("submit", (event) => {
      if (event.target.method !== "post" || !event.target.closest("main")) return;
      event.preventDefault();
      send(event.target);
    });
  }
  // `sayso open` adds this to a link that it hands straight to the browser.
  if (location.hash === "#go") {
    history.replaceState(null, "", location.pathname + location.search);
    document.querySelector("[data-eager]")?.submit();
  }
  document.querySelector("[data-returning]")?.submit();
  for (const east of all("[name=east]")) east.value = -new Date().getTimezoneOffset();
  localize(document);
  setInterval(countDown, 1000);
  if (document.body.dataset.live) follow(document.body.dataset.live, document.body.dataset.seq);
})();
