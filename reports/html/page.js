"use strict";

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

const panel = document.getElementById("source");
document.addEventListener("click", (event) => {
  if (event.target === panel) panel.close();
  const opener = event.target.closest("[data-s]");
  if (!opener) return;
  panel.lastElementChild.replaceChildren(document.getElementById("s" + opener.dataset.s).content.cloneNode(true));
  panel.showModal();
});

// The call to which a key moves from `from`, or undefined.
function neighbour(calls, from, key) {
  const at = calls.indexOf(from);
  const simple = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: calls.length - 1 };
  if (key in simple) return calls[simple[key]];
  const onward = { ArrowUp: calls.slice(0, at).reverse(), ArrowDown: calls.slice(at + 1) }[key] ?? [];
  const rowOf = (call) => call.closest("tr");
  const next = onward.find((call) => rowOf(call) !== rowOf(from));
  if (!next) return undefined;
  const distance = (call) => Math.abs(call.getBoundingClientRect().left - from.getBoundingClientRect().left);
  return onward.filter((call) => rowOf(call) === rowOf(next)).sort((a, b) => distance(a) - distance(b))[0];
}

// A timeline is one stop for Tab, at its cause; the arrow keys move within it.
for (const table of document.querySelectorAll(".lanes")) {
  const calls = [...table.querySelectorAll("button")];
  const stopAt = (chosen) => calls.forEach((call) => (call.tabIndex = call === chosen ? 0 : -1));
  stopAt(table.querySelector("button.cause") ?? calls[0]);
  table.addEventListener("focusin", (event) => stopAt(event.target));
  table.addEventListener("keydown", (event) => {
    const target = neighbour(calls, event.target, event.key);
    if (!target) return;
    event.preventDefault();
    target.focus();
  });
}
