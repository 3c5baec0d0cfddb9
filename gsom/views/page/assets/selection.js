// Picking neurons and rows, searching, and what sets a selection apart from the rest.

function flagged(count, test) {
  const flags = new Uint8Array(count);
  for (let i = 0; i < count; i++) flags[i] = test(i) ? 1 : 0;
  return flags;
}

function pickNeurons(test, title, event) {
  const neurons = flagged(neuronCount, test);
  pick({ title, neurons, items: flagged(items.count, (item) => neurons[items.neuron[item]]) }, event);
}

function pickRows(test, title, event) {
  pick({ title, items: flagged(items.count, test) }, event);
}

function pickLevel(field, level, event) {
  const title = field.key === "cluster" ? `Cluster ${level}` : `${field.title}: ${field.levels[level]}`;
  if (rows && field.key !== "cluster") pickRows((row) => field.rows[row] === level, title, event);
  else pickNeurons((neuron) => field.cells[neuron] === level, title, event);
}

// With Shift, Ctrl or "Add", it joins what is picked, or leaves it if it was all picked already.
function pick(next, event) {
  const old = state.picked;
  if (old && (state.adding || event?.shiftKey || event?.ctrlKey || event?.metaKey)) {
    const part = next.neurons && old.neurons ? "neurons" : "items";
    const leaving = next[part].every((flag, i) => !flag || old[part][i]);
    const join = (name) => old[name].map((flag, i) => (leaving ? flag & ~next[name][i] : flag | next[name][i]));
    next = { items: join("items"), neurons: part === "neurons" ? join("neurons") : null };
  }
  state.picked = (next.neurons ?? next.items).includes(1) ? next : null;
  refreshSelection();
}

function clearSelection() {
  [state.picked, state.search] = [null, ""];
  if (rows) byId("search").value = "";
  refreshSelection();
}

function matchingRows(text) {
  const found = new Uint8Array(rows.count);
  const number = /^[-+]?[\d.]/.test(text) ? Number(text) : NaN;
  for (const field of page.fields.filter((field) => field.rows && field.searched)) {
    const values = field.rows;
    if (field.levels) {
      field.lowered ??= field.levels.map((level) => level.toLowerCase());
      const fits = flagged(field.levels.length, (level) => field.lowered[level].includes(text));
      for (let row = 0; row < rows.count; row++) if (values[row] >= 0) found[row] |= fits[values[row]];
    } else if (field.kind === "number" && !Number.isNaN(number)) {
      const wanted = values instanceof Float32Array ? Math.fround(number) : number;
      for (let row = 0; row < rows.count; row++) found[row] |= values[row] === wanted;
    } else if (field.kind === "date" && /^\d{4}(-\d\d){0,2}$/.test(text)) {
      const [year, month, day] = text.split("-").map(Number);
      const from = Date.parse(text) / 864e5;
      const to = (day ? Date.UTC(year, month - 1, day + 1) : Date.UTC(year, month ?? 12)) / 864e5;
      for (let row = 0; row < rows.count; row++) found[row] |= values[row] >= from && values[row] < to;
    }
  }
  return found;
}

function refreshSelection() {
  const { picked, search } = state;
  state.selection = null;
  if (picked || search) {
    const flags = search ? matchingRows(search) : picked.items;
    if (search && picked) for (let item = 0; item < items.count; item++) flags[item] &= picked.items[item];
    let [list, count, total] = [new Int32Array(items.count), 0, 0];
    const mass = new Float64Array(neuronCount);
    for (let item = 0; item < items.count; item++) {
      if (!flags[item]) continue;
      list[count++] = item;
      total += weightOf(item);
      if (items.neuron[item] >= 0) mass[items.neuron[item]] += weightOf(item);
    }
    const neurons = (!search && picked.neurons) || flagged(neuronCount, (neuron) => mass[neuron] > 0);
    const title = [picked?.title, search && `Rows with “${search}”`].filter(Boolean).join(" · ") || "Selection";
    state.selection = { title, flags, list: list.subarray(0, count), neurons, mass, total };
    if (neurons === picked?.neurons) {
      // Whole neurons: their rows were counted on the whole table, not on a sample.
      state.selection.mass = Float64Array.from(grid.hits, (hits, neuron) => hits * neurons[neuron]);
      state.selection.total = state.selection.mass.reduce((sum, hits) => sum + hits, 0);
    }
  }
  emit("selection");
}

// What sets a selection apart

const BINS = 24;

function histogram(field, list) {
  const values = valuesOf(field);
  const counts = new Float64Array(field.levels?.length ?? BINS);
  const [low, high] = field.limits ?? [0, counts.length];
  const [step, last, weight] = [counts.length / (high - low || 1), counts.length - 1, items.weight];
  const least = field.levels ? 0 : -Infinity;
  let [sum, total] = [0, 0];
  for (let i = 0, count = list ? list.length : items.count; i < count; i++) {
    const item = list ? list[i] : i;
    const value = values[item];
    if (!(value >= least)) continue;
    const [bin, share] = [(value - low) * step, weight ? weight[item] : 1];
    counts[bin < 0 ? 0 : bin > last ? last : bin | 0] += share;
    sum += share * value;
    total += share;
  }
  return { counts, sum, total };
}

const comparedFields = page.fields.filter((field) => field.compared);
const overall = (field) => (field.overall ??= histogram(field));

// Each column's strength runs from -1 to 1: for numbers, how much likelier a selected row is to lie above
// another row than below it; for levels, the largest difference in a level's share.
function contrasts(list) {
  const found = [];
  for (const field of comparedFields) {
    const [own, all] = [histogram(field, list), overall(field)];
    const rest = all.total - own.total;
    if (!(own.total > 0 && rest > 1e-9 * all.total)) continue;
    const inside = own.counts.map((count) => count / own.total);
    const outside = all.counts.map((count, bin) => Math.max(0, count - own.counts[bin]) / rest);
    let [strength, level, below] = [0, 0, 0];
    inside.forEach((share, bin) => {
      if (!field.levels) strength += share * (2 * below + outside[bin] - 1);
      else if (share - outside[bin] > strength) [strength, level] = [share - outside[bin], bin];
      below += outside[bin];
    });
    const means = [own.sum / own.total, (all.sum - own.sum) / rest];
    const beyondChance = Math.abs(strength) >= Math.min(Math.max(1.5 / Math.sqrt(list.length), 0.1), 0.7);
    const repeats = field.levels && found.some((other) => other.field.levels && other.strength === strength && other.field.levels[other.level] === field.levels[level]);
    if (beyondChance && !repeats) found.push({ field, strength, level, inside, outside, means });
  }
  return found.sort((first, second) => Math.abs(second.strength) - Math.abs(first.strength));
}

// The score is that of words.py, which names the clusters.
function markingWords(list, most) {
  const counts = new Float64Array(words.terms.length);
  for (const row of list) for (let i = words.starts[row]; i < words.starts[row + 1]; i++) counts[words.used[i]]++;
  const score = (term) => {
    const [inside, outside] = [counts[term] / list.length, (words.counts[term] - counts[term] + 1) / (rows.count - list.length + 1)];
    return counts[term] < Math.min(2, list.length) ? 0 : inside * Math.log(inside / outside);
  };
  const scored = words.terms.map((term, number) => [term, score(number)]).filter(([, value]) => value > 0);
  return scored.sort((first, second) => second[1] - first[1]).slice(0, most).map(([term]) => term);
}
