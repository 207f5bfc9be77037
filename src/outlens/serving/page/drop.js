"use strict";

const element = (id) => document.getElementById(id);
let request = null;
let limitMib = Infinity;

function reset() {
  request?.abort();
  URL.revokeObjectURL(element("save").href);
  element("report").replaceChildren();
  element("status").textContent = "";
  for (const id of ["progress", "problem", "saving"]) element(id).hidden = true;
}

function fail(name, cause) {
  reset();
  element("problem").textContent = `${name} was not judged. ${cause}`;
  element("problem").hidden = false;
}

function show(name, report) {
  reset();
  const frame = document.createElement("iframe");
  frame.title = "Report";
  // Not sandboxed, which would break the report's links to its cases. Its own policy lets only its own script run.
  frame.src = element("save").href = URL.createObjectURL(report);
  element("report").append(frame);
  element("status").textContent = name;
  element("saving").hidden = false;
}

async function causeOf(response, status) {
  try {
    return JSON.parse(await response.text()).detail;
  } catch {
    return `The server answered with status ${status}.`;
  }
}

function send(files) {
  if (!files.length) return;
  reset();
  const name = files.length === 1 ? files[0].name : `The set of ${files.length} files`;
  if (files.reduce((bytes, file) => bytes + file.size, 0) > limitMib * 2 ** 20) {
    return fail(name, `It is larger than this server's limit of ${limitMib} MiB.`);
  }
  const form = new FormData();
  for (const file of files) form.append("file", file);
  const sent = (request = new XMLHttpRequest());
  sent.open("POST", "report");
  sent.responseType = "blob";
  const token = element("token").value.trim();
  if (/[^!-~]/.test(token)) return fail(name, "The token is wrong.");
  if (token) sent.setRequestHeader("Authorization", `Bearer ${token}`);
  sent.upload.onprogress = (event) => (element("progress").value = event.loaded / event.total);
  sent.upload.onload = () => {
    element("status").textContent = `${name} is being scored…`;
    element("progress").removeAttribute("value");
  };
  sent.onerror = () => fail(name, "It could not be read, or the server could not be reached.");
  sent.onload = async () => {
    if (sent.status === 200) show(name, sent.response);
    else if (sent.status === 401) fail(name, "The token is missing or wrong.");
    else fail(name, await causeOf(sent.response, sent.status));
  };
  element("status").textContent = `${name} is being sent…`;
  element("progress").value = 0;
  element("progress").hidden = false;
  sent.send(form);
}

element("files").addEventListener("change", (event) => {
  send([...event.target.files]);
  event.target.value = "";
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const folder = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
  if (folder) fail(folder.name, "It is a folder: drop the files in it, or a zip of it.");
  else send([...event.dataTransfer.files]);
});

fetch("health")
  .then((response) => response.json())
  .then((health) => {
    limitMib = health.max_upload_mib;
    element("limit").textContent = `Up to ${limitMib.toLocaleString("en")} MiB.`;
    element("token-row").hidden = !health.needs_token;
  });
