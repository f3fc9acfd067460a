// Selecting and naming grains, and the forms that change something.
const message = document.querySelector("#message");
const naming = document.querySelector("#naming");
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const selected = () => all('.grain[aria-pressed="true"]');
let busy = false;

function tell(text, failed = false) {
  message.textContent = text;
  message.hidden = false;
  message.classList.toggle("failed", failed);
}

async function post(address, body = {}) {
  if (busy) return;
  busy = true;
  tell("Working…");
  try {
    const answer = await fetch(new URL(address, location.origin), {
      method: "POST",
      headers: { "Content-Type": "application/json", "X-Edgepollen": "1" },
      body: JSON.stringify(body),
    });
    if (!answer.ok) throw new Error(await answer.text());
    sessionStorage.setItem("message", (await answer.json()).message);
    location.reload();
  } catch (error) {
    tell(error.message, true);
    busy = false;
  }
}

function select(grains, on) {
  for (const grain of grains) grain.setAttribute("aria-pressed", on);
  document.querySelector("#selected").textContent = selected().length;
}

function toggleGroup(group) {
  const grains = all(".grain", group);
  select(grains, grains.some((grain) => grain.getAttribute("aria-pressed") === "false"));
}

function label(name) {
  post("/label", { label: name, grains: selected().map((grain) => Number(grain.dataset.grain)) });
}

function move(key) {
  const grains = all(".grain");
  const here = document.activeElement;
  if (!grains.includes(here)) return grains[0]?.focus();
  const columns = getComputedStyle(here.parentElement).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  grains[Math.min(Math.max(grains.indexOf(here) + step, 0), grains.length - 1)].focus();
}

for (const form of all("form[data-post]")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    post(form.dataset.post, Object.fromEntries(new FormData(form)));
  });
}

if (naming) {
  naming.addEventListener("submit", (event) => {
    event.preventDefault();
    label(naming.elements.label.value);
  });
  document.addEventListener("click", ({ target }) => {
    const grain = target.closest(".grain");
    if (grain) select([grain], grain.getAttribute("aria-pressed") === "false");
    if (target.matches(".all")) toggleGroup(target.closest(".group"));
    if (target.matches("#not-pollen")) label("not pollen");
    if (target.matches("#undo")) post("/undo");
  });
  document.addEventListener("keydown", (event) => {
    if (event.target.matches("input") || event.ctrlKey || event.metaKey || event.altKey) return;
    const group = event.target.closest(".group") ?? document.querySelector(".group");
    const action = event.key.startsWith("Arrow") ? () => move(event.key) : {
      a: () => group && toggleGroup(group),
      n: () => naming.elements.label.focus(),
      x: () => label("not pollen"),
      u: () => post("/undo"),
      escape: () => select(selected(), false),
    }[event.key.toLowerCase()];
    if (action) {
      event.preventDefault();
      action();
    }
  });
}

if (sessionStorage.getItem("message")) tell(sessionStorage.getItem("message"));
sessionStorage.removeItem("message");
