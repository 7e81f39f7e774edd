// What a page cannot do by itself. Text from the server is only ever set as text.
"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Forms that were changed and not sent. A column that was unticked must not come back unnoticed.
const edited = new Set();
const UNSAVED = "What you entered in another part of this page is not saved. Go on without it?";

// data-when="name=a,b" shows an element while that field has one of those values.
function showWhatApplies() {
  for (const element of all("[data-when]")) {
    const [name, values] = element.dataset.when.split("=");
    element.hidden = !values.split(",").includes(element.closest("form").elements[name].value);
  }
}

function filter(box) {
  const wanted = box.value.toLowerCase();
  for (const label of all(".chips label", box.parentElement)) {
    label.hidden = !label.control.checked && !label.textContent.toLowerCase().includes(wanted);
  }
}

function send(file, batch, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `/uploads/${batch}?name=${encodeURIComponent(file.name)}`);
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onload = () => (request.status === 204 ? resolve() : reject(request.responseText));
    request.onerror = () => reject(`${file.name} could not be copied. Give its path instead.`);
    request.send(file);
  });
}

async function upload(form, picker) {
  const files = [...picker.files];
  const output = form.querySelector("output");
  const batch = crypto.randomUUID().replaceAll("-", "");
  output.className = "";
  try {
    if (files.reduce((sum, file) => sum + file.size, 0) > Number(picker.dataset.limit)) {
      throw picker.dataset.tooLarge;
    }
    for (const file of files) {
      await send(file, batch, (share) => {
        output.textContent = `Copying ${file.name}: ${Math.round(100 * share)}%`;
      });
    }
  } catch (message) {
    output.className = "mistake";
    output.textContent = message;
    return false;
  }
  form.elements.batch.value = batch;
  picker.value = "";
  return true;
}

// A second click changes nothing on the server either. This only spares it the trouble.
async function submit(event) {
  const { target: form, submitter } = event;
  if (!form.matches("[method=post]")) return; // A field called "method" hides form.method.
  if (form.ariaBusy === "true") return event.preventDefault();
  if ([...edited].some((x) => x !== form) && !confirm(UNSAVED)) return event.preventDefault();
  edited.clear();
  form.ariaBusy = "true";
  const picker = form.querySelector("input[type=file]");
  if (picker?.files.length && form.elements.where.value === "upload") {
    event.preventDefault();
    const sent = await upload(form, picker);
    form.ariaBusy = "false";
    if (sent) form.requestSubmit(submitter);
  } else if (submitter?.dataset.busy) {
    submitter.textContent = submitter.dataset.busy;
  }
}

async function follow(form) {
  try {
    const now = await (await fetch(form.dataset.progress)).json();
    const { done, charges } = form.dataset;
    if (!now.active || now.done !== Number(done)) return location.replace(location.pathname);
    if (now.charges !== Number(charges)) {
      const page = await (await fetch(location.pathname)).text();
      const fresh = new DOMParser().parseFromString(page, "text/html").getElementById("budget");
      document.getElementById("budget").replaceWith(fresh);
      form.dataset.charges = now.charges;
    }
    const stage = document.getElementById("stage");
    if (stage.textContent !== now.stage) stage.textContent = now.stage;
    document.getElementById("seconds").textContent = now.seconds;
    const bar = form.querySelector("progress");
    // Between two stages there is no share to show.
    if (now.share % 1) bar.value = now.share;
    else bar.removeAttribute("value");
    document.getElementById("lost").hidden = true;
  } catch {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(follow, 400, form);
}

document.addEventListener("change", showWhatApplies);
document.getElementById("files")?.addEventListener("change", ({ target }) => {
  const output = target.form.querySelector("output");
  output.className = "";
  output.textContent = [...target.files].map((file) => file.name).join(", ");
});
document.addEventListener("submit", submit);
document.addEventListener("input", ({ target }) => {
  if (target.matches("form[data-saves] :not([type=search])")) edited.add(target.form);
});
addEventListener("beforeunload", (event) => edited.size && event.preventDefault());
document.addEventListener("input", ({ target }) => target.matches("[data-filter]") && filter(target));
document.addEventListener("click", ({ target }) => target.matches("[data-print]") && print());
// Enter in a field would press the form's first button, which may be one that spends or redraws.
document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !event.target.matches("form[method=post] input:not([type=file])")) return;
  event.preventDefault();
  if (event.target.matches("[data-filter]") || event.target.closest(".spend")) return;
  const buttons = all("button", event.target.closest(".search") ?? event.target.form);
  (buttons.find((x) => x.matches(".primary")) ?? buttons[0]).click();
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
showWhatApplies();
all("[data-progress]").forEach(follow);
const problem = document.getElementById("problem");
// A mistake about a field that is not shown goes above the choice that hides it.
while (problem?.closest("[hidden]")) problem.closest("[hidden]").before(problem);
(all("[aria-invalid]").find((x) => !x.closest("[hidden]")) ?? problem)?.focus();
problem?.scrollIntoView({ block: "center" });
