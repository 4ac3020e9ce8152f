// Loads the page again every few seconds, in place, so that focus, selection and scrolling are kept.
"use strict";

const focusable = (main) => [...main.querySelectorAll("a, [tabindex]")];

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(45000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!fresh) throw new Error(response.statusText);
  const main = document.querySelector("main");
  if (!getSelection().isCollapsed) return;
  const focused = focusable(main).indexOf(document.activeElement);
  const scrolled = [...main.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  main.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
  focusable(fresh)[focused]?.focus({ preventScroll: true });
}

async function tick() {
  if (document.getElementById("refresh").checked && !document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(tick, 3000);
}

setTimeout(tick, 3000);
