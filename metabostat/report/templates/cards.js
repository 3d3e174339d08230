// The card of a feature, with its tests, its values and its annotation; and that of a set, with its members.
const card = document.getElementById("card");
const TOP = 254, GAP = 255, LETTER = 6.5, LINE = 15;
const FRAME = { width: 400, left: 56, right: 392, top: 8, bottom: 235 };
const packed = profiles ? atob(profiles.values) : "";
let opener = null;

function draw(svg, tag, attributes, text = "") {
  const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

// Lines of at most this many letters, broken after a space or a hyphen. A longer word has a line of its own.
const wrap = (text, letters) => text.match(new RegExp(`\\S.{0,${letters - 1}}(?:(?=\\s|$)|(?<=\\w-))|\\S+`, "g")) ?? [];

// A feature's value in each sample, NaN for a gap.
function valuesOf(feature) {
  const count = (profiles.outcome.codes ?? profiles.outcome.numbers).length;
  const [low, high] = profiles.ranges[feature];
  return Array.from({ length: count }, (_, sample) => {
    const step = packed.charCodeAt(feature * count + sample);
    return step === GAP ? NaN : low + (high - low) * step / TOP;
  });
}

// A map from numbers to pixels, with round ticks.
function scale(numbers, from, to) {
  const least = Math.min(...numbers), most = Math.max(...numbers);
  const margin = (most - least) * 0.05 || 1, low = least - margin, high = most + margin;
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= (high - low) / 6);
  const ticks = [];
  for (let i = Math.ceil(low / step); i * step <= high; i++) ticks.push(Number((i * step).toPrecision(12)));
  return { ticks, at: (value) => from + (to - from) * (value - low) / (high - low) };
}

const tickText = (tick) => (Math.abs(tick) >= 1e5 ? tick.toExponential() : String(tick));

function quantile(sorted, share) {
  const at = (sorted.length - 1) * share, below = Math.floor(at);
  return sorted[below] + (at - below) * (sorted[Math.ceil(at)] - sorted[below]);
}

function drawScatter(svg, values, y) {
  const { numbers, name } = profiles.outcome;
  const x = scale(numbers.filter((number) => number !== null), FRAME.left, FRAME.right);
  for (const tick of x.ticks) draw(svg, "text", { x: x.at(tick), y: FRAME.bottom + 16 }, tickText(tick));
  values.forEach((value, sample) => {
    if (Number.isNaN(value) || numbers[sample] === null) return;
    draw(svg, "circle", { cx: x.at(numbers[sample]), cy: y.at(value), r: values.length > 500 ? 1.5 : 3, fill: "#0072b2" });
  });
  return [name, LINE];
}

function drawBox(svg, cell, x, width, colour, y) {
  if (!cell.length) return;
  const sorted = [...cell].sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((share) => y.at(quantile(sorted, share)));
  draw(svg, "rect", { x: x - width / 2, y: upper, width, height: lower - upper, fill: colour, "fill-opacity": 0.25, stroke: colour });
  const r = cell.length > 200 || width < 20 ? 1.5 : 2.5;
  cell.forEach((value, i) => {
    draw(svg, "circle", { cx: x + ((i * 0.618034 + 0.5) % 1 - 0.5) * width * 0.7, cy: y.at(value), r, fill: colour });
  });
  draw(svg, "line", { x1: x - width / 2, x2: x + width / 2, y1: median, y2: median, stroke: "#1c2329", "stroke-width": 1.5 });
}

function drawBoxes(svg, values, y) {
  const { outcome, clusters } = profiles, axis = clusters ?? outcome;
  const room = (FRAME.right - FRAME.left) / axis.levels.length;
  const letters = Math.floor(room / LETTER), wrapped = axis.levels.map((label) => wrap(label, Math.max(letters, 1)));
  const slanted = wrapped.flat().some((line) => line.length > letters);
  const depth = Math.max(...(slanted ? axis.levels.map((label) => label.length * LETTER * 0.8) : wrapped.map((lines) => lines.length * LINE)));
  axis.levels.forEach((label, position) => {
    const centre = FRAME.left + room * (position + 0.5), top = FRAME.bottom + LINE;
    if (!slanted) wrapped[position].forEach((line, i) => draw(svg, "text", { x: centre, y: top + i * LINE }, line));
    else if (position % Math.ceil(LINE / room) === 0) {
      draw(svg, "text", { "text-anchor": "end", transform: `translate(${centre + 4} ${top - 6}) rotate(-65)` }, label);
    }
    const levels = clusters ? [...outcome.levels.keys()] : [position], pitch = room * 0.85 / levels.length;
    levels.forEach((level, i) => {
      const cell = values.filter((value, sample) =>
        !Number.isNaN(value) && axis.codes[sample] === position && outcome.codes[sample] === level);
      drawBox(svg, cell, centre + pitch * (i - (levels.length - 1) / 2), Math.min(pitch * 0.85, 90), outcome.colours[level], y);
    });
  });
  return [axis.name, depth];
}

function drawValues(svg, values) {
  const y = scale(values.filter((value) => !Number.isNaN(value)), FRAME.bottom, FRAME.top);
  for (const tick of y.ticks) {
    draw(svg, "line", { x1: FRAME.left, x2: FRAME.right, y1: y.at(tick), y2: y.at(tick), stroke: "#d8dde2" });
    draw(svg, "text", { x: FRAME.left - 5, y: y.at(tick) + 4, "text-anchor": "end" }, tickText(tick));
  }
  const [name, depth] = profiles.outcome.numbers ? drawScatter(svg, values, y) : drawBoxes(svg, values, y);
  svg.setAttribute("aria-label", `${profiles.valueLabel} of each sample, by ${name}`);
  draw(svg, "text", { x: (FRAME.left + FRAME.right) / 2, y: FRAME.bottom + depth + 1.5 * LINE }, name);
  svg.setAttribute("viewBox", `0 0 ${FRAME.width} ${FRAME.bottom + depth + 2 * LINE}`);
  draw(svg, "text", { transform: `translate(11 ${FRAME.bottom / 2}) rotate(-90)` }, profiles.valueLabel);
}

// Each level's colour, and how many of its samples have a value.
function listLevels(list, values) {
  const { name, levels, colours, codes } = profiles.outcome;
  (levels ?? []).forEach((level, code) => {
    const own = values.filter((_, sample) => codes[sample] === code);
    const seen = own.filter((value) => !Number.isNaN(value)).length;
    const item = add(list, "li", `${profiles.clusters ? `${name} ` : ""}${level}: ${seen < own.length ? `seen in ${seen} of ` : "n = "}${own.length}`);
    item.style.setProperty("--colour", colours[code]);
  });
}

const withInterval = (estimate, low, high) => (low ? `${estimate} (95% interval ${low} to ${high})` : estimate);

function verdictOf(term, feature) {
  const q = term.q?.[feature];
  return term.verdicts[term.verdict[feature]] + (q ? `, q = ${q}` : "");
}

// A term's verdict on a feature, and the numbers behind it, a line each.
function linesOf(term, feature) {
  const at = (column) => term[column]?.[feature] ?? "";
  return [
    `${term.name ? `${term.name}: ` : ""}${verdictOf(term, feature)}`,
    at("estimate") && `${term.measure}: ${withInterval(at("estimate"), at("low"), at("high"))}`,
    at("folds") && `Fold change: ${withInterval(...at("folds").split(" "))}`,
    term.remarks[term.remark[feature]],
  ].filter(Boolean);
}

function addFact(title, text) {
  const facts = card.querySelector("dl");
  add(facts, "dt", title);
  add(facts, "dd", text);
}

// An empty card, which takes the focus and gives it back to `from`.
function openCard(title, from) {
  for (const part of card.querySelectorAll(".tests, svg, ul, dl")) part.replaceChildren();
  card.querySelector("h3").textContent = title;
  if (!card.contains(from)) opener = from;
  card.hidden = false;
  card.scrollTop = 0;
  card.focus({ preventScroll: true });
}

function closeCard() {
  card.hidden = true;
  opener?.focus({ preventScroll: true });
}

// The term that was clicked comes in full. Each other one has a line, which opens it.
function openFeature(feature, clicked, from) {
  openCard(names[feature], from);
  const tests = card.querySelector(".tests"), lead = clicked ?? terms.find((term) => term.verdict[feature] === 0) ?? terms[0];
  if (feature in dropped) add(tests, "p", `Dropped: ${dropped[feature]}`);
  else if (lead) {
    const [verdict, ...numbers] = linesOf(lead, feature), paragraph = add(tests, "p");
    add(paragraph, "b", verdict);
    numbers.forEach((line) => add(paragraph, "span", line));
    for (const term of terms.filter((other) => other !== lead)) {
      addChoice(card.querySelector(".matches"), `${term.name}:`, verdictOf(term, feature), (button) => openFeature(feature, term, button));
    }
  }
  const values = feature < profiles?.ranges.length ? valuesOf(feature) : [];
  if (values.some((value) => !Number.isNaN(value))) {
    drawValues(card.querySelector("svg"), values);
    listLevels(card.querySelector(".key"), values);
  } else if (profiles && !values.length && !(feature in dropped)) {
    add(tests, "p", `This page holds the values of the first ${profiles.ranges.length} features only.`);
  }
  if (ids[feature]) addFact("ID", ids[feature]);
  annotations.columns.forEach((column, i) => {
    if (column[feature] && column[feature] !== names[feature]) addFact(annotations.titles[i], column[feature]);
  });
}

function openRow(row, from = row) {
  const { feature, members } = row.dataset, term = terms[row.dataset.term];
  if (feature) openFeature(Number(feature), term, from);
  if (members === undefined) return;
  const [title, ...cells] = row.cells, header = row.closest("table").tHead.rows[0];
  openCard(title.textContent, from);
  add(add(card.querySelector(".tests"), "p"), "b", `Members, for ${term.name}`);
  for (const member of members.split(" ").filter(Boolean).map(Number)) {
    const detail = `${verdictOf(term, member)}; ${term.measure.toLowerCase()} ${term.estimate[member]}`;
    addChoice(card.querySelector(".matches"), names[member], detail, (button) => openFeature(member, term, button));
  }
  for (const cell of cells.filter((each) => each.textContent)) addFact(header.cells[cell.cellIndex].textContent, cell.textContent);
}

// The card as one picture: its words, and under them its values.
function saveCard() {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const facts = [...card.querySelectorAll("dt")].map((title) => `${title.textContent}: ${title.nextSibling.textContent}`);
  let y = 6;
  const write = (text, look = {}) => {
    for (const line of wrap(text, 64)) draw(svg, "text", { x: 8, y: y += LINE, ...look }, line);
  };
  draw(svg, "rect", { width: "100%", height: "100%", fill: "white" });
  for (const part of card.querySelectorAll("h3, .tests p > *, .tests p:not(:has(*)), .matches li")) {
    write(part.textContent, part.matches("h3, b") ? { "font-weight": "bold" } : {});
  }
  const plot = card.querySelector("svg");
  if (plot.children.length) {
    draw(svg, "g", { transform: `translate(20 ${y + 10})`, "text-anchor": "middle" }).append(...plot.cloneNode(true).children);
    y += plot.viewBox.baseVal.height + 10;
  }
  for (const level of card.querySelectorAll(".key li")) write(`■ ${level.textContent}`, { fill: level.style.getPropertyValue("--colour") });
  facts.forEach((fact) => write(fact));
  const look = { width: FRAME.width + 50, height: y + LINE, "font-family": "sans-serif", "font-size": 12 };
  for (const [name, value] of Object.entries(look)) svg.setAttribute(name, value);
  const name = card.querySelector("h3").textContent.replace(/[^\p{L}\p{N}]+/gu, "-");
  download(`${name}.svg`, new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" }));
}

card.querySelector(".close").addEventListener("click", closeCard);
card.querySelector(".save").addEventListener("click", saveCard);
addEventListener("keydown", (event) => { if (event.key === "Escape" && !card.hidden) closeCard(); });
card.addEventListener("keydown", (event) => {
  const next = opener?.matches("tr") && event.key.startsWith("Arrow") && neighbour(opener.closest("table"), opener, event.key);
  if (!next || !next.matches("tr")) return;
  event.preventDefault();
  next.focus();
  openRow(next);
});
