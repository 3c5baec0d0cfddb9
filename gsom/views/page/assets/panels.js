// The panels around the large picture: legend, clusters, selection, planes and profiles.
const swatch = (colour) => element("i", { class: "swatch", style: { background: colour } });

function colourBy(field) {
  state.field = field;
  emit("look");
}

function fillChoices(select, choose) {
  const groups = new Map();
  for (const field of page.fields.filter((field) => field.cells || field.key === "cluster")) {
    if (!groups.has(field.group)) groups.set(field.group, element("optgroup", { label: field.group }));
    groups.get(field.group).append(element("option", { value: field.key }, field.title));
  }
  select.append(...groups.values());
  select.onchange = () => choose(fields.get(select.value));
}

function scaleOf(field) {
  const [low, high] = field.limits.map((limit, end) => (field.clipped[end] ? "≤≥"[end] + " " : "") + roundText(field, limit));
  const bar = element("i", { style: { background: `linear-gradient(90deg,${field.ramp})` } });
  return element("div", { class: "scale" }, element("span", {}, low), bar, element("span", {}, high));
}

function showLegend() {
  const { field } = state;
  const entries = (field.legend ?? []).map(({ level, colour }) =>
    element("button", { class: "chip", onclick: (event) => pickLevel(field, level, event) }, swatch(colour), element("span", {}, field.levels[level])),
  );
  if (field.levels?.length > entries.length && field.pooled) entries.push(element("span", { class: "chip" }, swatch(page.other), "other"));
  if (field.kind === "share" && state.view !== "neurons") {
    entries.push(...["no", "yes"].map((text, flag) => element("span", { class: "chip" }, swatch(field.ramp.at(-flag)), text)));
  }
  byId("legend").replaceChildren(...(field.levels || entries.length ? entries : [scaleOf(field)]));
  const dotted = field.rows ? `Each dot is a row, coloured by its ${field.key === "cluster" ? "cluster" : "own value"}.` : `Each dot is a row, coloured as its neuron. ${field.caption}`;
  byId("caption").textContent = state.view === "neurons" ? field.caption : dotted;
  byId("colour").value = field.key;
}

// Clusters

function showEvidence() {
  const scores = page.cuts.map((cut) => cut.evidence).filter((score) => score !== null);
  const [low, high] = [Math.min(0, ...scores), Math.max(...scores)];
  const bars = page.cuts.map((cut) => {
    const height = `${4 + (96 * ((cut.evidence ?? low) - low)) / (high - low || 1)}%`;
    const title = `${counted(cut.clusters.length, "cluster")}: evidence ${cut.evidence ?? "not scored"}`;
    return element("span", { title, class: cut === state.cut ? "now" : "", onclick: () => setCut(cut) }, element("i", { style: { height } }));
  });
  byId("evidence").replaceChildren(...bars);
}

function showClusters() {
  const { clusters } = state.cut;
  byId("count").value = page.cuts.indexOf(state.cut);
  byId("count").setAttribute("aria-valuetext", (byId("count-text").textContent = counted(clusters.length, "cluster")));
  const entries = clusters.slice(0, 200).map((cluster, number) => {
    const figures = [counted(cluster.rows, "row"), percent(cluster.rows / page.rowCount)];
    const stability = cluster.stability === null ? "" : element("span", { class: cluster.stability < 0.6 ? "weak" : "" }, `stability ${cluster.stability.toFixed(2)}`);
    return element(
      "button",
      { class: "cluster", title: cluster.text, onclick: (event) => pickLevel(fields.get("cluster"), number, event) },
      element("b", { style: { background: cluster.colour } }, String(number)),
      element("strong", {}, cluster.name),
      element("small", {}, element("span", {}, figures.join(" · ")), stability),
      element("i"),
    );
  });
  byId("clusters").replaceChildren(...entries);
  markClusters();
}

function markClusters() {
  const picked = new Float64Array(state.cut.clusters.length);
  state.selection?.mass.forEach((mass, neuron) => (picked[state.cut.cells[neuron]] += mass));
  [...byId("clusters").children].forEach((button, number) => {
    const share = Math.min(picked[number] / (state.cut.clusters[number].rows || 1), 1);
    button.setAttribute("aria-pressed", share > 0.999 ? true : share > 0 ? "mixed" : false);
    button.lastChild.style.width = `${100 * share}%`;
  });
}

function showProfiles() {
  const { clusters, profile } = state.cut;
  byId("profile-section").hidden = !profile.length;
  const head = profile[0]?.cells.map((_, number) => element("th", { scope: "col" }, swatch(clusters[number].colour), String(number))) ?? [];
  const lines = profile.map(({ title, cells, contrasts }) => {
    const tint = (contrast) => `rgba(${contrast > 0 ? "235,140,50" : "60,125,200"},${0.55 * Math.min(Math.abs(contrast), 1)})`;
    return element("tr", {}, element("th", { scope: "row" }, title), ...cells.map((text, i) => element("td", { style: { background: tint(contrasts[i]) } }, text)));
  });
  byId("profiles").replaceChildren(element("tr", {}, element("th", {}, "Cluster"), ...head), ...lines);
}

// The selection

function contrastLine({ field, strength, level, inside, outside, means }) {
  const chart = element("span", { class: field.levels ? "shares" : "bins", "aria-hidden": true });
  const most = Math.max(...inside, ...outside);
  const bar = (share, name) => element("i", { class: name, style: field.levels ? { width: `${100 * share}%` } : { height: `${(100 * share) / most}%` } });
  for (const bin of field.levels ? [level] : inside.keys()) chart.append(element("span", {}, bar(outside[bin], "rest"), bar(inside[bin], "own")));
  const [own, rest] = field.levels ? [inside[level], outside[level]].map(percent) : means.map((mean) => roundText(field, mean));
  const title = field.levels ? `${field.title}: ${field.levels[level]}` : `${strength > 0 ? "↑" : "↓"} ${field.title}`;
  return element("button", { class: "contrast", title: `Colour by ${field.title}`, onclick: () => field.cells && colourBy(field) },
    element("strong", {}, title), element("small", {}, element("b", {}, own), ` vs ${rest}`), chart);
}

function showSelection() {
  const { selection } = state;
  byId("clear").hidden = !selection;
  byId("hint").hidden = Boolean(selection);
  byId("selection-title").textContent = selection?.title ?? "Selection";
  byId("selection-size").textContent = "";
  byId("apart").replaceChildren();
  if (!selection) return;
  const { list, total, neurons } = selection;
  const neuronsPicked = neurons.reduce((sum, flag) => sum + flag, 0);
  const about = rows?.weight && neurons !== state.picked?.neurons && Math.round(total) !== list.length ? "about " : "";
  byId("selection-size").textContent = `${about}${counted(total, "row")} · ${percent(total / page.rowCount)} · ${counted(neuronsPicked, "neuron")}`;
  const parts = [];
  const cluster = state.cut.clusters[/^Cluster (\d+)$/.exec(selection.title)?.[1]];
  if (cluster && !words) parts.push(element("p", {}, cluster.text));
  if (rows && list.length === 1) {
    const shown = page.fields.filter((field) => field.rows).slice(0, 60);
    parts.push(lineList(shown.map((field) => [field.title, cellText(field, list[0])])));
  } else {
    if (words?.used && list.length) parts.push(element("p", { class: "words" }, ...markingWords(list, 10).map((term) => element("span", {}, term))));
    const found = contrasts(list).slice(0, 7);
    if (found.length) parts.push(element("h3", {}, `${rows ? "Means and shares" : "Neurons' weights"}, against the rest`), ...found.map(contrastLine));
    else if (list.length && !words) parts.push(element("p", {}, "No column sets it apart from the rest."));
    if (neuronsPicked === 1) parts.push(element("h3", {}, "This neuron"), lineList(detailLines({ row: -1, neuron: neurons.indexOf(1) })));
  }
  byId("apart").append(...parts);
}

// Planes. Only those in view are drawn, and their cells only once.

const planesInView = new Set();
const planeWatcher = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) {
    planesInView[isIntersecting ? "add" : "delete"](target);
    if (isIntersecting) drawPlane(target);
  }
}, { rootMargin: "100px" });

function drawPlane(canvas) {
  const { clientWidth: width, clientHeight: height, field } = canvas;
  if (!width || !height) return;
  const frame = frameAround(grid.bounds, width, height, 1);
  if (canvas.cells?.width !== Math.round(width * Math.min(devicePixelRatio, 2)) || canvas.drawn !== field.cells) {
    drawCells(prepare((canvas.cells = element("canvas")), width, height), frame, field);
    canvas.drawn = field.cells;
  }
  const pen = prepare(canvas);
  pen.drawImage(canvas.cells, 0, 0, width, height);
  drawSelectedCells(pen, frame, 0.45);
  canvas.frame = frame;
}

function markCursor(canvas) {
  const [marker, { frame }, neuron] = [canvas.nextSibling, canvas, state.cursor];
  marker.hidden = neuron < 0 || !frame;
  if (!marker.hidden) marker.style.translate = `${grid.x[neuron] * frame.scale + frame.left}px ${grid.y[neuron] * frame.scale + frame.top}px`;
}

function planeOf(field, action) {
  const [left, right, top, bottom] = grid.bounds;
  const canvas = element("canvas", { style: { aspectRatio: Math.min(Math.max((right - left) / (bottom - top), 0.7), 6) } });
  canvas.field = field;
  planeWatcher.observe(canvas);
  const show = () => (colourBy(field), byId("stage").scrollIntoView({ block: "nearest" }));
  const levels = () => (field.key === "cluster" ? [] : field.legend.slice(0, 4)).map(({ level, colour }) => element("span", {}, swatch(colour), field.levels[level]));
  return element("figure", { class: "plane" },
    element("figcaption", {}, element("span", { title: field.title }, field.title), action),
    element("button", { class: "picture", "aria-label": `Colour the map by ${field.title}`, onclick: show }, canvas, element("i", { class: "marker", hidden: "" })),
    field.levels ? element("div", { class: "levels" }, ...levels(), field.legend.length > 4 ? "…" : "") : scaleOf(field));
}

function setPlanes(planes) {
  state.planes = [...new Set(planes)];
  for (const canvas of byId("planes").querySelectorAll("canvas")) planeWatcher.unobserve(canvas), planesInView.delete(canvas);
  const remove = (field) => () => (setPlanes(state.planes.filter((other) => other !== field)), byId("add-plane").focus());
  byId("planes").replaceChildren(...state.planes.map((field) =>
    planeOf(field, element("button", { class: "icon", "aria-label": `Remove ${field.title}`, onclick: remove(field) }, "×"))));
  byId("add-plane").value = "";
}

function showAllPlanes() {
  byId("all-planes")?.append(...page.allPlanes.map((key) => fields.get(key)).map((field) =>
    planeOf(field, element("button", { class: "icon", title: "Keep beside the map", "aria-label": `Keep ${field.title} beside the map`, onclick: () => setPlanes([field, ...state.planes]) }, "+"))));
}

on("look cut", showLegend);
on("cut", () => (showEvidence(), showClusters(), showProfiles()));
on("selection", () => (markClusters(), showSelection()));
on("selection cut resize", () => planesInView.forEach(drawPlane));
on("cursor", () => planesInView.forEach(markCursor));
