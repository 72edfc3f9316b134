// Over plain HTTP a browser sends the session's cookie to every port of the host.
// Its storage belongs to one port, so a secret that is kept there, and sent with
// each form, proves that the form is from the browser that signed in.
"use strict";

(() => {
  const slot = `proof ${new URL("..", document.currentScript.src).pathname}`;
  // One for the page, so that a double click sends the same twice.
  const fresh = crypto.getRandomValues(new Uint32Array(8)).join("-");

  addEventListener("formdata", ({ target, formData }) => {
    if (location.protocol !== "http:" || target.getAttribute("method") !== "post") return;
    try {
      if ("signsIn" in target.dataset) localStorage.setItem(slot, fresh);
      formData.set("proof", localStorage.getItem(slot) ?? "");
    } catch {
      // A browser that allows no storage signs in as one without script does.
    }
  });
})();
