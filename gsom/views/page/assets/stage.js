// The large picture: its zoom, what it draws, and the box of details under the pointer.
const stage = { canvas: byId("map"), overlay: byId("overlay"), zoom: 1, pan: [0, 0], frame: null, outline: null };
const MOST_ZOOM = 60;

const rowPlaces = () => (state.view === "free" ? [rows.freeX, rows.freeY] : [rows.x, rows.y]);
const neuronPlaces = () => (state.view === "free" ? [grid.freeX, grid.freeY] : [grid.x, grid.y]);
const onScreen = (x, y) => [x * stage.frame.scale + stage.frame.left, y * stage.frame.scale + stage.frame.top];
const inPlane = (x, y) => [(x - stage.frame.left) / stage.frame.scale, (y - stage.frame.top) / stage.frame.scale];

function updateFrame() {
  const { clientWidth: width, clientHeight: height } = stage.canvas;
  const home = frameAround(state.view === "free" ? rows.freeBounds : grid.bounds, width, height, width < 500 ? 8 : 16);
  const { zoom } = stage;
  stage.pan = [width, height].map((side, axis) => Math.min(0, Math.max(side * (1 - zoom), stage.pan[axis])));
  stage.frame = { ...home, scale: home.scale * zoom, left: home.left * zoom + stage.pan[0], top: home.top * zoom + stage.pan[1] };
  // Until it is zoomed, a finger on the picture scrolls the page.
  stage.overlay.style.touchAction = state.tool === "point" && zoom === 1 ? "pan-y" : "none";
}

function moveView(factor, [x, y] = [stage.frame.width / 2, stage.frame.height / 2], [right, down] = [0, 0]) {
  const zoom = Math.min(Math.max(stage.zoom * factor, 1), MOST_ZOOM);
  stage.pan = [x + ((stage.pan[0] - x) * zoom) / stage.zoom + right, y + ((stage.pan[1] - y) * zoom) / stage.zoom + down];
  stage.zoom = zoom;
  updateFrame();
  hideDetails();
  cancelAnimationFrame(stage.request);
  stage.request = requestAnimationFrame(drawStage);
}

// Each group's tag goes on its neuron with most of the group's rows nearby.
function groupTags(field) {
  if (!field.levels || (field.key === "cluster" && field.levels.length < 2)) return [];
  const [xs, ys] = neuronPlaces();
  const groups = new Map(field.legend.map(({ level }) => [level, []]));
  field.cells.forEach((level, neuron) => (grid.hits[neuron] || state.view === "neurons") && groups.get(level)?.push(neuron));
  const tags = [];
  for (const [level, group] of groups) {
    const some = group.filter((_, i) => i % Math.ceil(group.length / 80) === 0);
    let [best, most, reach] = [-1, 0, 0];
    for (const neuron of some) {
      let [near, far] = [0, 0];
      for (const other of some) {
        const distance = Math.hypot(xs[neuron] - xs[other], ys[neuron] - ys[other]);
        [near, far] = [near + 1 / (1 + distance ** 2 / group.length), Math.max(far, distance)];
      }
      if (near > most) [best, most, reach] = [neuron, near, far];
    }
    if (best < 0) continue;
    const [x, y] = onScreen(xs[best], ys[best]);
    const radius = (reach + 0.5) * stage.frame.scale;
    const text = (words && field.names?.[level]) || field.levels[level];
    tags.push({ text, x, y, clear: radius < 22 + 2.5 * Math.min(text.length, 20) ? radius : undefined, size: group.length });
  }
  return tags.sort((first, second) => second.size - first.size);
}

function wordTags() {
  const [xs, ys] = neuronPlaces();
  const seen = new Set(state.field.names?.flatMap((name) => name.split(", ")));
  const tags = [];
  for (const [neuron, text] of words?.regions ?? []) {
    const [x, y] = onScreen(xs[neuron], ys[neuron]);
    if (seen.has(text) || !(x > 0 && y > 0 && x < stage.frame.width && y < stage.frame.height)) continue;
    seen.add(text);
    if (tags.push({ text, x, y, minor: true }) >= (stage.frame.width / 40) * Math.min(stage.zoom, 3)) break;
  }
  return tags;
}

function drawStage() {
  updateFrame();
  const [pen, { frame }, { field }] = [prepare(stage.canvas), stage, state];
  if (state.view === "neurons") {
    drawCells(pen, frame, field);
    drawClusterBorders(pen, frame, "#fff", Math.min(Math.max(frame.scale / 9, 1), 3.5));
    drawSelectedCells(pen, frame, 0.62);
  } else {
    if (state.view === "grid") {
      const size = frame.scale > 14 ? 1 - 1 / frame.scale : 1;
      fillCells(pen, frame, ["#f4f5f8"], () => 0, () => size);
      drawClusterBorders(pen, frame, "#1b223340", 1);
    }
    const room = Math.sqrt((frame.width * frame.height * stage.zoom) / rows.count) / (state.view === "free" ? 7 : 5);
    drawDots(pen, frame, ...rowPlaces(), field, Math.min(Math.max(room, 0.9), 4.5));
  }
  drawTags(pen, frame, [...groupTags(field), ...wordTags()]);
  drawOverlay();
}

function drawOverlay() {
  const pen = prepare(stage.overlay);
  pen.beginPath();
  if (stage.outline) {
    for (const point of stage.outline) pen.lineTo(...point);
    pen.closePath();
    pen.fillStyle = "#3b5bdb1f";
    pen.fill("evenodd");
  } else if (stage.row >= 0 || (state.cursor >= 0 && state.view === "free")) {
    const [[xs, ys], at] = stage.row >= 0 ? [rowPlaces(), stage.row] : [neuronPlaces(), state.cursor];
    pen.arc(...onScreen(xs[at], ys[at]), 7, 0, 2 * Math.PI);
  } else if (state.cursor >= 0) {
    traceCell(pen, stage.frame, state.cursor);
  }
  for (const [style, width] of [["#fff", 4], [stage.outline ? "#3b5bdb" : INK, 1.6]]) {
    [pen.strokeStyle, pen.lineWidth] = [style, width];
    pen.stroke();
  }
}

// The row, if rows are shown and one is within `reach` pixels, and the neuron at a point of the canvas.
function targetAt(point, reach) {
  const [x, y] = inPlane(...point);
  let [row, least] = [-1, (reach / stage.frame.scale) ** 2];
  if (state.view !== "neurons") {
    const [xs, ys] = rowPlaces();
    for (let i = 0; i < rows.count; i++) {
      const distance = (xs[i] - x) ** 2 + (ys[i] - y) ** 2;
      if (distance < least) [row, least] = [i, distance];
    }
  }
  return { row, neuron: row >= 0 ? rows.neuron[row] : state.view === "free" ? -1 : neuronAt(x, y) };
}

const neuronTitle = (neuron) => `Neuron ${neuron} (row ${Math.floor(neuron / grid.cols)}, col ${neuron % grid.cols})`;
const rowTitle = (row) => {
  const field = fields.get(page.id);
  return `${field.title} ${exactText(field, field.rows[row])}`;
};

// Lines of [name, value] about a row, or else a neuron.
function detailLines({ row, neuron }) {
  const shown = new Set([fields.get(page.text), fields.get("cluster"), fields.get("prediction"), state.field, fields.get("hits"), ...state.planes]);
  return [...shown]
    .filter((field) => (row >= 0 ? field?.rows : field?.cells))
    .map((field) => {
      if (row >= 0) return [field.title, cellText(field, row)];
      return [field.title, field.key === "hits" ? whole.format(grid.hits[neuron]) : roundText(field, field.cells[neuron])];
    });
}

const lineList = (lines) => element("dl", {}, ...lines.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));

function showDetails(target, [x, y]) {
  if (target.neuron < 0) return hideDetails();
  const box = byId("details");
  const lines = detailLines(target).map(([name, value]) => [name, value.length > 240 ? `${value.slice(0, 240)}…` : value]);
  box.replaceChildren(element("b", {}, target.row >= 0 ? rowTitle(target.row) : neuronTitle(target.neuron)), lineList(lines));
  box.hidden = false;
  const { width, height } = stage.frame;
  const left = x + box.offsetWidth + 20 < width ? x + 16 : Math.max(0, x - box.offsetWidth - 16);
  box.style.translate = `${left}px ${Math.max(0, Math.min(y + 16, height - box.offsetHeight))}px`;
  [state.cursor, stage.row] = [target.neuron, target.row];
  emit("cursor");
}

function hideDetails() {
  [byId("details").hidden, state.cursor, stage.row] = [true, -1, -1];
  emit("cursor");
}

on("selection cut look", drawStage);
on("cursor", drawOverlay);
