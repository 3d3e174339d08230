// Points show their names, and a clicked marker shows its values and its annotation.
const { markers, points } = JSON.parse(document.getElementById("page-data").textContent);
const card = document.getElementById("marker");
const tip = document.getElementById("tip");
const TOP = 254, GAP = 255, GRID = 1000, REACH = 14;
const FRAME = { width: 400, height: 290, left: 56, right: 392, top: 8, bottom: 235 };
const packed = markers ? atob(markers.values) : "";

function add(parent, tag, text) {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

function draw(svg, tag, attributes, text = "") {
  const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

const shortened = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// A feature's value in each sample, NaN for a gap.
function valuesOf(feature) {
  const count = (markers.outcome.codes ?? markers.outcome.numbers).length;
  const [low, high] = markers.ranges[feature];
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
  const { numbers, name } = markers.outcome;
  const x = scale(numbers.filter((number) => number !== null), FRAME.left, FRAME.right);
  for (const tick of x.ticks) draw(svg, "text", { x: x.at(tick), y: FRAME.bottom + 16 }, tickText(tick));
  values.forEach((value, sample) => {
    if (Number.isNaN(value) || numbers[sample] === null) return;
    draw(svg, "circle", { cx: x.at(numbers[sample]), cy: y.at(value), r: values.length > 500 ? 1.5 : 3, fill: "#0072b2" });
  });
  return name;
}

function drawBox(svg, cell, x, width, colour, y) {
  if (!cell.length) return;
  const sorted = [...cell].sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((share) => y.at(quantile(sorted, share)));
  draw(svg, "rect", { x: x - width / 2, y: upper, width, height: lower - upper, fill: colour, stroke: colour });
  const r = cell.length > 200 || width < 20 ? 1.5 : 2.5;
  cell.forEach((value, i) => {
    draw(svg, "circle", { cx: x + ((i * 0.618034 + 0.5) % 1 - 0.5) * width * 0.7, cy: y.at(value), r, fill: colour });
  });
  draw(svg, "line", { x1: x - width / 2, x2: x + width / 2, y1: median, y2: median, class: "median" });
}

function drawBoxes(svg, values, y) {
  const { outcome, clusters } = markers, axis = clusters ?? outcome;
  const room = (FRAME.right - FRAME.left) / axis.levels.length;
  const slanted = axis.levels.some((level) => level.length * 6.5 > room);
  axis.levels.forEach((label, position) => {
    const centre = FRAME.left + room * (position + 0.5), at = { x: centre, y: FRAME.bottom + 14 };
    const slant = { class: "slanted", transform: `rotate(-30 ${at.x} ${at.y})` };
    if (position % Math.ceil(14 / room) === 0) {
      draw(svg, "text", slanted ? { ...at, ...slant } : at, slanted ? shortened(label, 16) : label);
    }
    const levels = clusters ? [...outcome.levels.keys()] : [position], pitch = room * 0.85 / levels.length;
    levels.forEach((level, i) => {
      const cell = values.filter((value, sample) =>
        !Number.isNaN(value) && axis.codes[sample] === position && outcome.codes[sample] === level);
      drawBox(svg, cell, centre + pitch * (i - (levels.length - 1) / 2), Math.min(pitch * 0.85, 90), outcome.colours[level], y);
    });
  });
  return axis.name;
}

function drawValues(svg, values) {
  const y = scale(values.filter((value) => !Number.isNaN(value)), FRAME.bottom, FRAME.top);
  for (const tick of y.ticks) {
    draw(svg, "line", { x1: FRAME.left, x2: FRAME.right, y1: y.at(tick), y2: y.at(tick), class: "rule" });
    draw(svg, "text", { x: FRAME.left - 5, y: y.at(tick) + 4, class: "end" }, tickText(tick));
  }
  const name = markers.outcome.numbers ? drawScatter(svg, values, y) : drawBoxes(svg, values, y);
  draw(svg, "text", { x: (FRAME.left + FRAME.right) / 2, y: FRAME.height - 5 }, shortened(name, 50));
  draw(svg, "text", { transform: `translate(11 ${FRAME.bottom / 2}) rotate(-90)` }, markers.valueLabel);
}

// Each level's colour, and how many of its samples have a value.
function listLevels(list, values) {
  const { levels, colours, codes } = markers.outcome;
  (levels ?? []).forEach((level, code) => {
    const own = values.filter((_, sample) => codes[sample] === code);
    const seen = own.filter((value) => !Number.isNaN(value)).length;
    const item = add(list, "li", `${level}: ${seen < own.length ? `seen in ${seen} of ` : "n = "}${own.length}`);
    item.style.setProperty("--colour", colours[code]);
  });
}

function showMarker(feature) {
  const [title, remark, svg, key, facts] = ["h3", "p", "svg", "ul", "dl"].map((tag) => card.querySelector(tag));
  for (const part of [svg, key, facts]) part.replaceChildren();
  const isHeld = feature < markers.ranges.length, values = isHeld ? valuesOf(feature) : [];
  title.textContent = markers.names[feature];
  remark.textContent = isHeld ? markers.remarks[feature] ?? ""
    : `This page holds the values of the first ${markers.ranges.length} features. ms.plot.box_plot draws any of them.`;
  if (values.some((value) => !Number.isNaN(value))) drawValues(svg, values);
  if (isHeld) listLevels(key, values);
  (markers.annotations.rows[feature] ?? []).forEach((text, column) => {
    if (!text || text === title.textContent) return;
    add(facts, "dt", markers.annotations.columns[column]);
    add(facts, "dd", text);
  });
  card.hidden = false;
}

function nearestPoint(image, named, event) {
  const box = image.getBoundingClientRect();
  let nearest = null, least = REACH;
  for (const [x, y, label] of named) {
    const distance = Math.hypot(box.left + box.width * x / GRID - event.clientX, box.top + box.height * y / GRID - event.clientY);
    if (distance <= least) [nearest, least] = [label, distance];
  }
  return nearest;
}

for (const [chart, named] of Object.entries(points)) {
  const image = document.getElementById(`figure-${chart}`).querySelector("img");
  const point = (event) => {
    const label = nearestPoint(image, named, event), isFeature = typeof label === "number";
    image.style.cursor = isFeature ? "pointer" : "";
    tip.hidden = label === null;
    tip.textContent = isFeature ? markers.names[label] : label;
    tip.style.left = `${Math.max(Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20), 0)}px`;
    tip.style.top = `${event.clientY - 32}px`;
    if (isFeature && event.type === "click") showMarker(label);
  };
  image.addEventListener("pointermove", point);
  image.addEventListener("click", point);
  image.addEventListener("pointerleave", () => { tip.hidden = true; });
}

addEventListener("scroll", () => { tip.hidden = true; });
addEventListener("keydown", (event) => { if (event.key === "Escape") card.hidden = true; });
card.querySelector("button").addEventListener("click", () => { card.hidden = true; });
for (const row of document.querySelectorAll("tr[data-feature]")) {
  row.addEventListener("click", () => showMarker(Number(row.dataset.feature)));
  row.addEventListener("keydown", (event) => { if (event.key === "Enter") row.click(); });
}
