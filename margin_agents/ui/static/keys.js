// Shortcuts and the search for a label. Every form also works without this.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("input:not([type=checkbox]), textarea, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const target = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!target || target.closest("[hidden]")) return;
  event.preventDefault();
  if (target.matches("input:not([type=checkbox]), textarea, select")) {
    target.focus();
    target.select?.();
  } else {
    target.click();
  }
});

document.addEventListener("click", (event) => {
  const input = document.getElementById(event.target.dataset.fills);
  if (!input) return;
  input.value = event.target.value;
  input.focus();
});

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_]+/g, " ").trim();
const textOf = (option, parts) => folded([...option.querySelectorAll(parts)].map((part) => part.textContent).join(" "));

function narrow(search) {
  const words = folded(search.value).split(" ");
  const options = [...document.querySelectorAll(".option")];
  for (const option of options) {
    const text = textOf(option, "b, .meaning");
    option.hidden = !words.every((word) => text.includes(word));
  }
  const rest = document.querySelector(".rest");
  rest.open = Boolean(search.value || rest.querySelector(":checked"));
  rest.classList.toggle("searched", Boolean(search.value));
  const found = options.filter((option) => !option.hidden);
  document.querySelector(".unmatched").hidden = found.length > 0;
  return found;
}

const search = document.querySelector("[data-searches]");
search?.addEventListener("input", () => narrow(search));
// Enter takes a label only if no other could be meant. Otherwise it goes to the first that matches.
search?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  const found = narrow(search);
  const meant = found.length === 1 ? found[0] : found.find((option) => textOf(option, "b") === folded(search.value));
  if (!meant) return (found[0]?.querySelector("input") ?? found[0])?.focus();
  meant.click();
  if (meant.matches("button")) return;
  search.value = "";
  narrow(search);
  search.focus();
});

// A second key before the next page has come would grade the same decision again.
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < 5000) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => (sentAt = -Infinity));
