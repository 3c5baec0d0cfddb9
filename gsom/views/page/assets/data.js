// The page's data, its state, and how values are worded and coloured.
const page = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

// Users' text only ever becomes text nodes and attribute values.
function element(tag, { style, ...attributes } = {}, ...children) {
  const made = document.createElement(tag);
  Object.assign(made.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

function unpack({ type, bytes, scale }) {
  let raw = Uint8Array.fromBase64?.(bytes);
  if (!raw) {
    const text = atob(bytes);
    raw = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) raw[i] = text.charCodeAt(i);
  }
  const values = new globalThis[`${type}Array`](raw.buffer);
  if (!scale) return values;
  const scaled = new Float64Array(values.length);
  for (let i = 0; i < values.length; i++) scaled[i] = values[i] / scale;
  return scaled;
}

function unpackAll(holder) {
  for (const [name, part] of Object.entries(holder ?? {})) if (part?.bytes !== undefined) holder[name] = unpack(part);
}

const { grid, rows, words } = page;
[grid, rows, words, ...page.fields, ...page.cuts].forEach(unpackAll);
const neuronCount = grid.rows * grid.cols;
const fields = new Map(page.fields.map((field) => [field.key, field]));

// What can be selected: the rows or, on a page without rows, the neurons that stand for them.
const items = rows ?? { count: neuronCount, neuron: Int32Array.from(grid.hits.keys()), weight: grid.hits };
const valuesOf = (field) => (rows ? field.rows : field.cells);
const weightOf = (item) => (items.weight ? items.weight[item] : 1);

const state = {
  view: page.view, // "neurons", "grid" or "free"
  tool: "point",
  adding: false,
  field: fields.get(page.colour),
  cut: null,
  planes: page.planes.map((key) => fields.get(key)),
  picked: null, // { title, items, neurons }: flags for each item and, if whole neurons were picked, each neuron
  search: "",
  selection: null, // what is picked and also matches the search
  cursor: -1, // the neuron under the pointer or the keyboard's cursor
};

const listeners = {};
const on = (events, listener) => events.split(" ").forEach((name) => (listeners[name] ??= []).push(listener));
const emit = (name) => listeners[name]?.forEach((listener) => listener());

function setCut(cut) {
  const field = fields.get("cluster");
  state.cut = cut;
  field.cells = cut.cells;
  field.levels = cut.clusters.map((_, number) => String(number));
  field.names = cut.clusters.map((cluster) => cluster.name);
  field.legend = cut.clusters.map((cluster, level) => ({ level, colour: cluster.colour, rows: cluster.rows }));
  field.palette = null;
  if (rows) field.rows = new Int32Array(rows.neuron).map((neuron) => (neuron < 0 ? -1 : cut.cells[neuron]));
  emit("cut");
}

// Words

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const counted = (count, noun) => `${whole.format(count)} ${noun}${Math.round(count) === 1 ? "" : "s"}`;

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${Number((100 * share).toFixed(share < 0.1 || share > 0.99 ? 1 : 0))}%`;
}

// A value as it was in the table.
function exactText(field, value) {
  if (field.levels) return field.levels[value] ?? "";
  if (Number.isNaN(value)) return "";
  if (field.kind === "date" || field.kind === "time") {
    const moment = new Date(Math.round(value * (field.kind === "date" ? 864e5 : 36e5)));
    const [day, time] = (moment.toJSON() ?? "T").replace(/(\.000)?Z$/, "").split("T");
    if (field.kind === "time") return time;
    return time === "00:00:00" ? day : `${day} ${time}`;
  }
  for (let digits = 6; field.rows instanceof Float32Array && digits < 10; digits++) {
    if (Math.fround(Number(value.toPrecision(digits))) === value) return String(Number(value.toPrecision(digits)));
  }
  return String(value);
}

// A mean or a weight, to as many digits as the field's range makes useful.
function roundText(field, value) {
  if (field.levels) return field.levels[value] ?? "none";
  if (!Number.isFinite(value)) return "none";
  if (field.kind === "share") return percent(value);
  const span = field.limits[1] - field.limits[0] || Math.abs(value) || 1;
  if (field.kind === "date") return exactText(field, span > 20 ? Math.round(value) : Math.round(value * 1440) / 1440);
  if (field.kind === "time") return exactText(field, Math.round(value * 60) / 60).slice(0, 5);
  const decimals = Math.max(0, (field.whole && span < 10 ? 1 : 2) - Math.floor(Math.log10(span)));
  if (decimals > 8 || Math.abs(value) >= 1e15) return Number(value.toPrecision(5)).toExponential();
  const rounded = Number(value.toFixed(decimals)) + 0; // no "-0"
  const text = Math.abs(rounded) >= 1e4 ? rounded.toLocaleString("en", { maximumFractionDigits: decimals }) : rounded;
  return `${field.prefix ?? ""}${text}${field.suffix ?? ""}`;
}

// Colours

const [NO_VALUE, OTHER, SHADES] = [0, 1, 64]; // the first two places of a palette, and a ramp's length
const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

function paletteOf(field) {
  if (field.palette) return field.palette;
  const colours = [rgb(page.noValue), rgb(page.other)];
  let place;
  if (field.levels) {
    const places = new Int32Array(field.levels.length).fill(OTHER);
    for (const { level, colour } of field.legend) places[level] = colours.push(rgb(colour)) - 1;
    place = (value) => (value >= 0 ? places[value] : NO_VALUE);
  } else {
    const [stops, [low, high]] = [field.ramp.map(rgb), field.limits];
    for (let shade = 0; shade < SHADES; shade++) {
      const along = (shade / (SHADES - 1)) * (stops.length - 1);
      const [from, to] = [stops[Math.floor(along)], stops[Math.ceil(along)]];
      colours.push(from.map((part, i) => Math.round(part + (to[i] - part) * (along % 1))));
    }
    const step = (SHADES - 1) / (high - low || 1);
    place = (value) => (value === value ? 2 + Math.round(Math.min(Math.max((value - low) * step, 0), SHADES - 1)) : NO_VALUE);
  }
  return (field.palette = { colours, place, styles: colours.map((colour) => `rgb(${colour})`) });
}
