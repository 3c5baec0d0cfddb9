// Mouse, touch and keyboard on the large picture, and the tools above it.
const pointers = new Map();
let gesture = null; // { start, dragged }, while a pointer is down

function pointOf(event) {
  const box = stage.overlay.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function pickTarget({ row, neuron }, event) {
  if (row >= 0) pickRows((other) => other === row, rowTitle(row), event);
  else pickNeurons((other) => other === neuron, neuronTitle(neuron), event);
}

// Filling the outline once makes the test for each point a look-up, however long the outline is.
function pickInside(outline, event) {
  const { width, height, scale, left, top } = stage.frame;
  const pen = element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  for (const point of outline) pen.lineTo(...point);
  pen.fill();
  const { data } = pen.getImageData(0, 0, width, height);
  const [xs, ys] = state.view === "neurons" ? neuronPlaces() : rowPlaces();
  const inside = (i) => {
    const [x, y] = [Math.floor(xs[i] * scale + left), Math.floor(ys[i] * scale + top)];
    return x >= 0 && x < width && data[4 * (y * width + x) + 3] > 127;
  };
  (state.view === "neurons" ? pickNeurons : pickRows)(inside, "", event);
}

stage.overlay.addEventListener("pointerdown", (event) => {
  if (event.button) return;
  stage.overlay.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, pointOf(event));
  gesture = { start: pointOf(event), dragged: pointers.size > 1, pinched: pointers.size > 1 };
  stage.outline = null;
});

stage.overlay.addEventListener("pointermove", (event) => {
  const [point, last] = [pointOf(event), pointers.get(event.pointerId)];
  if (!last) return event.pointerType === "touch" || showDetails(targetAt(point, 7), point);
  const apart = (from, to) => Math.hypot(from[0] - to[0], from[1] - to[1]);
  if (!(gesture.dragged ||= apart(point, gesture.start) > 5)) return;
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pointers.set(event.pointerId, point);
  if (other) {
    moveView(apart(point, other) / (apart(last, other) || 1), other);
  } else if (state.tool === "point" || gesture.pinched) {
    moveView(1, point, [point[0] - last[0], point[1] - last[1]]);
  } else {
    const { start } = gesture;
    if (state.tool === "box") stage.outline = [start, [point[0], start[1]], point, [start[0], point[1]]];
    else (stage.outline ??= [start]).push(point);
    hideDetails();
  }
});

function release(event) {
  if (!pointers.delete(event.pointerId)) return;
  const { outline } = stage;
  stage.outline = null;
  if (event.type === "pointercancel") drawOverlay();
  else if (outline) pickInside(outline, event);
  else if (!gesture.dragged) pickTarget(targetAt(pointOf(event), event.pointerType === "touch" ? 14 : 7), event);
}

stage.overlay.addEventListener("pointerup", release);
stage.overlay.addEventListener("pointercancel", release);
stage.overlay.addEventListener("pointerleave", hideDetails);
stage.overlay.addEventListener("blur", hideDetails);

stage.overlay.addEventListener("wheel", (event) => {
  if (stage.zoom === 1 && event.deltaY >= 0) return; // nothing to zoom out of: the page scrolls
  event.preventDefault();
  moveView(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)), pointOf(event));
}, { passive: false });

function moveCursor(down, right, event) {
  const from = state.cursor >= 0 ? state.cursor : (stage.lastCursor ?? 0);
  const within = (value, count) => Math.min(Math.max(value, 0), count - 1);
  const moved = within(Math.floor(from / grid.cols) + down, grid.rows) * grid.cols + within((from % grid.cols) + right, grid.cols);
  const neuron = (stage.lastCursor = state.cursor >= 0 ? moved : from);
  const place = () => onScreen(neuronPlaces()[0][neuron], neuronPlaces()[1][neuron]);
  const [[x, y], { width, height }] = [place(), stage.frame];
  if (x < 0 || y < 0 || x > width || y > height) moveView(1, [x, y], [width / 2 - x, height / 2 - y]);
  if (event.shiftKey && !(state.picked?.neurons?.[from] && state.picked.neurons[neuron])) {
    pickNeurons((other) => other === from || other === neuron, "", event);
  }
  showDetails({ row: -1, neuron }, place());
}

const KEYS = {
  ArrowLeft: (event) => moveCursor(0, -1, event),
  ArrowRight: (event) => moveCursor(0, 1, event),
  ArrowUp: (event) => moveCursor(-1, 0, event),
  ArrowDown: (event) => moveCursor(1, 0, event),
  Enter: (event) => state.cursor >= 0 && pickTarget({ row: -1, neuron: state.cursor }, event),
  " ": (event) => KEYS.Enter(event),
  c: (event) => state.cursor >= 0 && pickLevel(fields.get("cluster"), state.cut.cells[state.cursor], event),
  "+": () => moveView(1.5),
  "=": () => moveView(1.5),
  "-": () => moveView(1 / 1.5),
  0: () => moveView(0),
};

stage.overlay.addEventListener("keydown", (event) => {
  const action = KEYS[event.key] ?? KEYS[event.key.toLowerCase()];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action(event);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  hideDetails();
  clearSelection();
});

for (const button of document.querySelectorAll("[data-zoom]")) button.onclick = () => moveView(Number(button.dataset.zoom));
byId("add").onclick = () => byId("add").setAttribute("aria-pressed", (state.adding = !state.adding));

for (const name of ["view", "tool"]) {
  const buttons = document.querySelectorAll(`[data-${name}]`);
  on("look", () => buttons.forEach((button) => button.setAttribute("aria-pressed", button.dataset[name] === state[name])));
  for (const button of buttons) {
    button.onclick = () => {
      if (name === "view" && [state.view, button.dataset.view].includes("free")) stage.zoom = 1;
      state[name] = button.dataset[name];
      emit("look");
    };
  }
}
