// Shows the details of the neuron under the pointer, and marks it in every picture.
"use strict";
const data = JSON.parse(document.getElementById("neurons").textContent);
const details = document.getElementById("details");
const markers = document.querySelectorAll(".marker");
const [left, right, upper, lower] = data.bounds;

function floats(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

const positions = floats(data.positions);

function nearestNeuron(x, y) {
  let best = 0;
  let least = Infinity;
  for (let neuron = 0; 2 * neuron < positions.length; neuron++) {
    const gap = (positions[2 * neuron] - x) ** 2 + (positions[2 * neuron + 1] - y) ** 2;
    if (gap < least) [best, least] = [neuron, gap];
  }
  return best;
}

function valueText(layer, neuron) {
  layer.decoded ??= floats(layer.shares);
  const value = layer.low + layer.range * layer.decoded[neuron];
  if (Number.isNaN(value)) return "none";
  if (layer.names) return layer.names[Math.round(value)];
  const decimals = Math.max(0, 3 - Math.floor(Math.log10(layer.range)));
  if (decimals > 8 || Math.abs(value) > 1e15) return value.toPrecision(5);
  return value.toLocaleString("en", { maximumFractionDigits: decimals, useGrouping: Math.abs(value) >= 1e4 });
}

// Users' text only ever becomes text nodes.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function show(event) {
  const box = event.currentTarget.getBoundingClientRect();
  const neuron = nearestNeuron(
    left + ((event.clientX - box.left) / box.width) * (right - left),
    upper + ((event.clientY - box.top) / box.height) * (lower - upper),
  );
  const lines = data.layers.map((layer) =>
    element("div", element("span", layer.title), element("span", valueText(layer, neuron))),
  );
  const list = element("section", ...lines);
  list.style.columnCount = lines.length > 24 ? 2 : 1;
  const heading = `Neuron ${neuron} (row ${Math.floor(neuron / data.cols)}, col ${neuron % data.cols})`;
  details.replaceChildren(element("b", heading), list);
  details.hidden = false;
  details.style.left = "0";
  const { offsetWidth: width, offsetHeight: height } = details;
  const fitsRight = event.clientX + width + 36 < innerWidth;
  details.style.left = `${Math.max(0, event.clientX + (fitsRight ? 18 : -18 - width))}px`;
  details.style.top = `${Math.max(0, Math.min(event.clientY + 18, innerHeight - height - 8))}px`;
  for (const marker of markers) {
    marker.style.left = `${(100 * (positions[2 * neuron] - left)) / (right - left)}%`;
    marker.style.top = `${(100 * (positions[2 * neuron + 1] - upper)) / (lower - upper)}%`;
    marker.hidden = false;
  }
}

function hide(event) {
  if (event.pointerType === "touch") return; // a finger leaves as soon as it has tapped
  for (const shown of [details, ...markers]) shown.hidden = true;
}

for (const map of document.querySelectorAll(".map")) {
  map.addEventListener("pointermove", show);
  map.addEventListener("pointerdown", show);
  map.addEventListener("pointerleave", hide);
}
