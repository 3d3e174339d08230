// The search, the figures' points, and saving from the page.
"use strict";
const { names, ids, terms, dropped, annotations, profiles, charts } = JSON.parse(document.getElementById("page-data").textContent);
const MOST_MATCHES = 12, GRID = 1000, REACH = 14, PNG_DPI = 300;

function add(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function download(name, blob) {
  const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(blob) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// The positions of the texts that hold a phrase. Whole words are preferred, so "pathway 1" is not "pathway 10".
function matching(texts, typed) {
  const phrase = typed.trim().toLowerCase(), isLetter = (letter) => /[\p{L}\p{N}]/u.test(letter ?? "");
  const hasWhole = (text) => text.split(phrase).some((after, i, parts) =>
    i > 0 && !isLetter(parts[i - 1].at(-1)) && !isLetter(after[0]));
  const found = [...texts.keys()].filter((position) => texts[position].includes(phrase));
  const whole = phrase ? found.filter((position) => hasWhole(texts[position])) : [];
  return whole.length ? whole : found;
}

// What became of a feature, in a few words.
function statusOf(feature) {
  if (feature in dropped) return `dropped: ${dropped[feature]}`;
  const hits = terms.filter((term) => term.verdict[feature] === 0), other = terms.find((term) => term.verdict[feature] === 1);
  if (hits.length) return hits[0].verdicts[0] + (terms.length > 1 ? ` for ${hits.map((term) => term.name).join(", ")}` : "");
  return other?.verdicts[1] ?? terms[0]?.verdicts[2] ?? "measured";
}

function addChoice(list, title, detail, choose) {
  const button = add(add(list, "li"), "button");
  add(button, "b", title);
  add(button, "span", ` ${detail}`);
  button.addEventListener("click", () => choose(button));
}

let featureTexts;

// The features and sets that have this name, ID or annotation, each of which opens its card.
function listMatches(list, typed) {
  list.replaceChildren();
  if (!typed.trim() || !names.length) return;
  featureTexts ??= names.map((name, feature) =>
    [name, ids[feature], ...annotations.columns.map((column) => column[feature] ?? "")].join("\n").toLowerCase());
  const sets = [...document.querySelectorAll("tr[data-members]")];
  const foundSets = matching(sets.map((row) => row.cells[0].textContent.toLowerCase()), typed);
  const isExact = (feature) => [names[feature], ids[feature]].some((text) => text.toLowerCase() === typed.trim().toLowerCase());
  const found = matching(featureTexts, typed).sort((a, b) => isExact(b) - isExact(a));
  for (const row of foundSets.slice(0, MOST_MATCHES).map((position) => sets[position])) {
    addChoice(list, row.cells[0].textContent, `set, for ${terms[row.dataset.term].name}`, (button) => openRow(row, button));
  }
  for (const feature of found.slice(0, MOST_MATCHES)) {
    addChoice(list, names[feature], statusOf(feature), (button) => openFeature(feature, undefined, button));
  }
  if (found.length > MOST_MATCHES) add(list, "li", `and ${found.length - MOST_MATCHES} more`);
  if (!list.children.length) add(list, "li", "No feature of this report has that name.");
}

const search = document.getElementById("search");
if (search) {
  const input = search.querySelector("input"), list = search.querySelector("ul");
  input.addEventListener("input", () => listMatches(list, input.value));
  search.addEventListener("keydown", (event) => {
    const stops = [input, ...list.querySelectorAll("button")], step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    else if (event.key === "Enter" && event.target === input) stops[1]?.click();
    else return;
    event.preventDefault();
  });
}

function nearestPoint(image, points, event) {
  const box = image.getBoundingClientRect();
  let nearest = null, least = REACH;
  for (const [x, y, label] of points) {
    const distance = Math.hypot(box.left + box.width * x / GRID - event.clientX, box.top + box.height * y / GRID - event.clientY);
    if (distance <= least) [nearest, least] = [label, distance];
  }
  return nearest;
}

const tip = document.getElementById("tip");
for (const [name, chart] of Object.entries(charts)) {
  const figure = document.getElementById(`figure-${name}`), image = figure.querySelector("img"), term = terms[chart.term];
  const point = (event) => {
    const label = nearestPoint(image, chart.points, event), isFeature = typeof label === "number";
    const q = isFeature && term?.q?.[label];
    image.style.cursor = isFeature ? "pointer" : "";
    tip.hidden = label === null;
    tip.textContent = isFeature ? names[label] + (q ? `, q = ${q}` : "") : label;
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
    tip.style.top = `${event.clientY - 32}px`;
    if (isFeature && event.type === "click") openFeature(label, term, figure.querySelector("button"));
  };
  image.addEventListener("pointermove", point);
  image.addEventListener("click", point);
  image.addEventListener("pointerleave", () => { tip.hidden = true; });
}
addEventListener("scroll", () => { tip.hidden = true; });

for (const figure of document.querySelectorAll("figure")) {
  const image = figure.querySelector("img"), [asSvg, asPng] = figure.querySelectorAll(".save");
  asSvg.addEventListener("click", () => {
    const bytes = Uint8Array.from(atob(image.src.split(",")[1]), (letter) => letter.charCodeAt(0));
    download(`${figure.dataset.name}.svg`, new Blob([bytes], { type: "image/svg+xml" }));
  });
  asPng.addEventListener("click", () => {
    const [width, height] = ["width", "height"].map((side) => Math.round(image.getAttribute(side) * PNG_DPI / 72));
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    canvas.getContext("2d").drawImage(image, 0, 0, width, height);
    canvas.toBlob((blob) => download(`${figure.dataset.name}.png`, blob));
  });
}

document.querySelector("#methods .save")?.addEventListener("click", async ({ target }) => {
  const text = document.getElementById("methods-text");
  const paragraphs = [...text.querySelectorAll("p")].map((paragraph) => paragraph.textContent);
  const references = [...text.querySelectorAll("li")].map((reference, i) => `[${i + 1}] ${reference.textContent}`);
  try {
    await navigator.clipboard.writeText(`${[...paragraphs, references.join("\n")].join("\n\n")}\n`);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text);
    target.textContent = "Selected: copy it with Ctrl+C";
  }
});
