"use strict";
// A block, since the report's script shares this page.
{
  const all = (selector) => document.querySelectorAll(selector);
  const warnOfLostServer = () => { document.getElementById("lost").hidden = false; };

  // Every change is sent to the server at once, and in order, so that reloading or a second tab loses nothing.
  let saving = Promise.resolve();
  const otherTabs = new BroadcastChannel(location.pathname);
  function save(form) {
    const body = new URLSearchParams(new FormData(form));
    const send = () => fetch(form.getAttribute("action"), { method: "POST", body, keepalive: true });
    const follow = ({ status }) => status === 204 ? otherTabs.postMessage(`${body}`) : form.submit();  // which shows why not
    saving = saving.then(send).then(follow, warnOfLostServer);
    return saving;
  }

  // A form is saved whole, so a tab that lagged behind would undo what was entered in another.
  otherTabs.onmessage = ({ data }) => {
    const saved = new URLSearchParams(data);
    for (const control of all("form[data-saves] :is(input, select)[name]:not([type=hidden])")) {
      if (["checkbox", "radio"].includes(control.type)) control.checked = saved.get(control.name) === control.value;
      else if (saved.has(control.name)) control.value = saved.get(control.name);
    }
  };

  // Which questions follow depends on the first answers. They are fetched without moving the keyboard's focus.
  async function showFollowingQuestions() {
    const text = await (await fetch(location.href)).text();
    const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("depends");
    const shown = document.getElementById("depends");
    const names = (part) => [...part.querySelectorAll("[name]")].map((each) => each.name).join();
    if (!fresh || names(fresh) === names(shown)) return;
    const { name, value } = document.activeElement;
    shown.replaceWith(fresh);
    [...fresh.querySelectorAll("[name]")].find((each) => each.name === name && each.value === value)?.focus();
  }

  for (const form of all("form[data-saves]")) {
    form.addEventListener("input", async ({ target }) => {
      if (target.type === "file") return;
      await save(form);
      if (form.dataset.reloadsFor?.split(" ").includes(target.name)) showFollowingQuestions();
    });
    // A save that is still on its way must not overtake the form itself.
    form.addEventListener("submit", async (event) => {
      if (form.dataset.isSaved) return;
      event.preventDefault();
      await saving;
      form.dataset.isSaved = "yes";
      setTimeout(() => { form.requestSubmit(event.submitter); delete form.dataset.isSaved; });
    });
    form.querySelector("[data-ticks-all]")?.addEventListener("click", () => {
      for (const box of form.querySelectorAll("[type=checkbox]")) box.checked = true;
      save(form);
    });
  }

  // fetch cannot report how much of a file has been sent.
  const upload = (address, file, status) => new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `${address}?name=${encodeURIComponent(file.name)}`);
    request.responseType = "json";
    request.upload.onprogress = ({ loaded, total }) => { status.textContent = `Adding ${file.name}: ${Math.round(100 * loaded / (total || 1))}%`; };
    const failed = `${file.name} could not be added. Check that it is a file, and that floorwise is still running.`;
    request.onload = () => request.status === 200 ? resolve() : reject(new Error(request.response?.error ?? failed));
    request.onerror = () => reject(new Error(failed));
    request.send(file);
  });

  for (const zone of all(".drop")) {
    const [input, status] = [zone.querySelector("input"), zone.querySelector("p")];
    for (const kind of ["dragenter", "dragleave", "drop"]) input.addEventListener(kind, () => zone.classList.toggle("over", kind === "dragenter"));
    input.addEventListener("change", async () => {
      const files = [...input.files];
      const { mostBytes, sizeLimit } = document.body.dataset;
      status.classList.remove("failed");
      try {
        const large = files.find((file) => file.size > mostBytes);
        if (large) throw new Error(`${large.name} is over the page's limit of ${sizeLimit}. Compress it, or give it in several parts.`);
        await saving;
        for (const file of files) await upload(zone.dataset.upload, file, status);
        if (!files.length) return;
        const { then } = zone.dataset;
        if (then.startsWith("#")) document.querySelector(then).click();
        else location.assign(then);
      } catch (error) {
        status.textContent = error.message;
        status.classList.add("failed");
        input.value = "";
      }
    });
  }
  // A file that misses its box would otherwise be opened in place of the page.
  for (const kind of ["dragover", "drop"]) addEventListener(kind, (event) => { if (event.target.type !== "file") event.preventDefault(); });

  const waiting = document.getElementById("waiting");
  async function watch() {
    const { running, step, seconds } = await (await fetch(waiting.dataset.progress)).json();
    if (!running) return location.reload();
    const shown = document.getElementById("step");
    if (shown.textContent !== step) shown.textContent = step;  // a screen reader speaks each change
    document.getElementById("seconds").textContent = `${seconds} s`;
    setTimeout(() => watch().catch(warnOfLostServer), 300);
  }
  if (waiting) watch().catch(warnOfLostServer);

  document.querySelector(".problem[tabindex]")?.focus();
}
