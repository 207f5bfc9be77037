"use strict";

const cards = [...document.querySelectorAll(".case")];

function addScroller(card) {
  const slider = card.querySelector("input[type=range]");
  if (!slider) return;
  const images = [...card.querySelectorAll(".triptych img")];
  const pins = [...card.querySelectorAll(".slide button")];
  const trace = card.querySelector(".trace");
  const worst = images.map((image) => image.src);
  const frames = JSON.parse(card.querySelector("script").textContent);

  function show(index) {
    const [label, at, pictures] = frames[index];
    slider.value = index;
    slider.setAttribute("aria-valuetext", label);
    card.querySelector("output").textContent = label;
    images.forEach((image, nth) => (image.src = (pictures ?? worst)[nth]));
    pins.forEach((pin, nth) => pin.setAttribute("aria-pressed", nth === index));
    trace?.querySelector(".marker").setAttribute("d", `M${at} 0V100`);
  }

  function showNearest(event) {
    if (event.buttons !== 1) return;
    const box = trace.getBoundingClientRect();
    const distances = frames.map(([, at]) => Math.abs(at - (1000 * (event.clientX - box.left)) / box.width));
    show(distances.indexOf(Math.min(...distances)));
  }

  slider.hidden = false;
  slider.setAttribute("aria-valuetext", frames[slider.valueAsNumber][0]);
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  pins.forEach((pin, nth) => pin.addEventListener("click", () => show(nth)));
  trace?.addEventListener("pointerdown", showNearest);
  trace?.addEventListener("pointermove", showNearest);
  card.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.target === slider || event.altKey || event.metaKey) return;
    event.preventDefault();
    if (frames[slider.valueAsNumber + step]) show(slider.valueAsNumber + step);
  });
}

function addFilter(box) {
  const rows = [...document.querySelectorAll(".ranking tbody tr")];
  box.hidden = false;
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    rows.forEach((row) => (row.hidden = !row.cells[1].textContent.toLowerCase().includes(wanted)));
    const found = rows.filter((row) => !row.hidden).length;
    document.getElementById("found").textContent = wanted ? `${found} of the listed cases match.` : "";
  });
}

function moveBetweenCases(event) {
  const step = { j: 1, k: -1 }[event.key];
  if (!step || event.target.type === "search" || event.ctrlKey || event.altKey || event.metaKey) return;
  const card = cards[cards.indexOf(document.activeElement.closest(".case")) + step];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView();
}

cards.forEach(addScroller);
if (cards.length > 1) {
  addFilter(document.getElementById("filter"));
  document.addEventListener("keydown", moveBetweenCases);
  document.getElementById("keys").hidden = false;
}
