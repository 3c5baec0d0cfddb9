// Cells, dots and tags on a canvas. A frame says where the grid's plane lies: x * scale + left, y * scale + top.
const INK = "#1b2233";
const corners = grid.hexagonal
  ? [0, 1, 2, 3, 4, 5].map((n) => [Math.cos(((n - 0.5) * Math.PI) / 3) / 3 ** 0.5, Math.sin(((n - 0.5) * Math.PI) / 3) / 3 ** 0.5])
  : [[0.5, -0.5], [0.5, 0.5], [-0.5, 0.5], [-0.5, -0.5]];
const rowPitch = grid.hexagonal ? 0.75 ** 0.5 : 1;

// The neuron whose cell holds a point, or -1.
function neuronAt(x, y) {
  let [best, least] = [-1, Infinity];
  for (const row of [Math.floor(y / rowPitch), Math.floor(y / rowPitch) + 1]) {
    const shift = grid.hexagonal ? (row & 1) / 2 : 0;
    const col = Math.round(x - shift);
    const distance = Math.hypot(x - col - shift, y - row * rowPitch);
    const inside = row >= 0 && row < grid.rows && col >= 0 && col < grid.cols;
    if (distance < least) [best, least] = [inside ? row * grid.cols + col : -1, distance];
  }
  return best;
}

// For each side of each cell, the neuron beyond it.
const beyond = corners.map(([x, y], side) => {
  const [nextX, nextY] = corners[(side + 1) % corners.length];
  return Int32Array.from(grid.x, (_, neuron) => neuronAt(grid.x[neuron] + x + nextX, grid.y[neuron] + y + nextY));
});

function prepare(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const ratio = Math.min(devicePixelRatio, 2);
  const size = [Math.max(1, Math.round(width * ratio)), Math.max(1, Math.round(height * ratio))];
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d");
  pen.setTransform(ratio, 0, 0, ratio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.lineJoin = pen.lineCap = "round";
  return pen;
}

function frameAround([left, right, top, bottom], width, height, margin) {
  const scale = Math.max(1e-6, Math.min((width - 2 * margin) / (right - left), (height - 2 * margin) / (bottom - top)));
  return { scale, left: (width - (left + right) * scale) / 2, top: (height - (top + bottom) * scale) / 2, width, height };
}

function traceCell(pen, { scale, left, top }, neuron, size = 1) {
  const [x, y] = [grid.x[neuron] * scale + left, grid.y[neuron] * scale + top];
  pen.moveTo(x + corners.at(-1)[0] * scale * size, y + corners.at(-1)[1] * scale * size);
  for (const corner of corners) pen.lineTo(x + corner[0] * scale * size, y + corner[1] * scale * size);
}

// Fills each cell with `styles[styleOf(neuron)]`; none if that is negative.
function fillCells(pen, frame, styles, styleOf, sizeOf) {
  const groups = styles.map(() => []);
  for (let neuron = 0; neuron < neuronCount; neuron++) groups[styleOf(neuron)]?.push(neuron);
  groups.forEach((group, style) => {
    pen.fillStyle = styles[style];
    for (let from = 0; from < group.length; from += 64) {
      pen.beginPath(); // short paths fill far faster than one long one
      for (const neuron of group.slice(from, from + 64)) traceCell(pen, frame, neuron, sizeOf(neuron));
      pen.fill();
    }
  });
}

function drawCells(pen, frame, field) {
  const { styles, place } = paletteOf(field);
  const size = frame.scale > 14 ? 1 - 1 / frame.scale : 1 + 0.7 / frame.scale; // a hairline between large cells
  fillCells(pen, frame, styles, (neuron) => place(field.cells[neuron]), () => size);
  if (field.second && frame.scale > 8) {
    const styleOf = (neuron) => (field.secondShare[neuron] > 0 ? place(field.second[neuron]) : -1);
    fillCells(pen, frame, styles, styleOf, (neuron) => size * Math.sqrt(field.secondShare[neuron]));
  }
}

// Draws the sides of cells for which `parts(neuron, other)` holds.
function drawBorders(pen, { scale, left, top }, parts, style, width) {
  pen.beginPath();
  corners.forEach((from, side) => {
    const to = corners[(side + 1) % corners.length];
    for (let neuron = 0; neuron < neuronCount; neuron++) {
      if (!parts(neuron, beyond[side][neuron])) continue;
      pen.moveTo((grid.x[neuron] + from[0]) * scale + left, (grid.y[neuron] + from[1]) * scale + top);
      pen.lineTo((grid.x[neuron] + to[0]) * scale + left, (grid.y[neuron] + to[1]) * scale + top);
    }
  });
  [pen.strokeStyle, pen.lineWidth] = [style, width];
  pen.stroke();
}

function drawClusterBorders(pen, frame, style, width) {
  const { cells } = state.cut;
  drawBorders(pen, frame, (neuron, other) => other > neuron && cells[neuron] !== cells[other], style, width);
}

function drawSelectedCells(pen, frame, veil) {
  if (!state.selection) return;
  const { neurons } = state.selection;
  fillCells(pen, frame, [`rgba(255,255,255,${veil})`], (neuron) => -neurons[neuron], () => 1);
  const width = Math.min(Math.max(frame.scale / 14, 0.8), 2);
  drawBorders(pen, frame, (neuron, other) => neurons[neuron] && !neurons[other], INK, width);
}

// Dots are blended straight into pixels: a path for each of 100,000 rows would take too long.
const dots = document.createElement("canvas");
let dotPixels;

function drawDots(pen, frame, xs, ys, field, radius) {
  const { width, height } = pen.canvas;
  if (dots.width !== width || dots.height !== height || !dotPixels) {
    [dots.width, dots.height, dotPixels] = [width, height, new ImageData(width, height)];
  }
  const pixels = new Uint32Array(dotPixels.data.buffer).fill(0);
  const ratio = width / frame.width;
  const [scale, left, top] = [frame.scale * ratio, frame.left * ratio + 0.5, frame.top * ratio + 0.5];
  const { colours, place } = paletteOf(field);
  const deepen = field.key === "cluster" ? 0.88 : 1; // light colours, on white
  const packed = Int32Array.from(colours, ([r, g, b]) => (r * deepen) | ((g * deepen) << 8) | ((b * deepen) << 16));
  const flags = state.selection?.flags;
  const values = field.rows;

  function stamp(size, colourOf) {
    const reach = Math.ceil(size);
    const [steps, covers] = [[], []];
    for (let y = -reach; y <= reach; y++) {
      for (let x = -reach; x <= reach; x++) {
        const cover = Math.min(size + 0.5 - Math.hypot(x, y), 0.9);
        if (cover > 0.1) steps.push(y * width + x), covers.push(Math.round(256 * cover));
      }
    }
    for (let row = 0; row < rows.count; row++) {
      const x = (xs[row] * scale + left) | 0;
      const y = (ys[row] * scale + top) | 0;
      const colour = x >= reach && y >= reach && x < width - reach && y < height - reach ? colourOf(row) : -1;
      if (colour < 0) continue;
      for (let i = 0, centre = y * width + x; i < steps.length; i++) {
        const old = pixels[centre + steps[i]];
        const alpha = Math.min(255, covers[i] + (((old >>> 24) * (256 - covers[i])) >> 8));
        const own = Math.min(256, ((covers[i] << 8) / alpha) | 0);
        const redBlue = (((colour & 0xff00ff) * own + (old & 0xff00ff) * (256 - own)) >>> 8) & 0xff00ff;
        const green = (((colour & 0xff00) * own + (old & 0xff00) * (256 - own)) >>> 8) & 0xff00;
        pixels[centre + steps[i]] = (alpha << 24) | redBlue | green;
      }
    }
  }

  const colourOf = (row) => packed[place(values ? values[row] : field.cells[rows.neuron[row]])];
  const size = radius * ratio;
  if (flags) {
    const few = state.selection.list.length <= 50;
    stamp(size, (row) => (flags[row] ? -1 : 0xe6dfdb));
    if (few) stamp(Math.max(size, 3.5 * ratio) + 1.5 * ratio, (row) => (flags[row] ? 0x33221b : -1));
    stamp(few ? Math.max(size, 3.5 * ratio) : size, (row) => (flags[row] ? colourOf(row) : -1));
  } else {
    stamp(size, colourOf);
    if (field.kind === "share" && values) stamp(size + ratio / 2, (row) => (values[row] ? colourOf(row) : -1));
  }
  dots.getContext("2d").putImageData(dotPixels, 0, 0);
  pen.drawImage(dots, 0, 0, frame.width, frame.height);
}

// Tags are { text, x, y } in pixels, the most important first. One that would cover another is left out.
// A small group's tag stands aside by `clear` pixels, with a line to it.
function drawTags(pen, { width, height }, tags) {
  const taken = tags.filter((tag) => tag.clear).map(({ x, y, clear }) => [x, y, clear, clear]);
  [pen.textAlign, pen.textBaseline] = ["center", "middle"];
  for (const { text, x, y, clear, minor } of tags) {
    if (!(x > 0 && y > 0 && x < width && y < height)) continue;
    pen.font = `${minor ? "400 11" : `600 ${width < 500 ? 11 : 12}`}px ${getComputedStyle(document.body).fontFamily}`;
    const most = width < 500 ? 18 : 30;
    const shown = text.length > most ? `${text.slice(0, most - 1)}…` : text;
    const [across, down] = [pen.measureText(shown).width / 2 + 6, 10];
    const steps = minor ? [[0, 0]] : [...(clear ? [] : [[0, 0]]), [0, -1], [0, 1], [-1, 0], [1, 0], [0, -2], [0, 2], [-1, -1], [1, 1], [0, -3], [0, 3]];
    const spot = steps
      .map(([right, below]) => [x + right * ((clear ?? 0) + across + 5), y + below * ((clear ?? 0) + down + (clear ? 5 : 1))])
      .map(([a, b]) => [Math.min(Math.max(a, across), width - across), Math.min(Math.max(b, down), height - down)])
      .find(([a, b]) => {
        const apart = minor ? 14 : 0;
        return taken.every((box) => Math.abs(a - box[0]) >= across + box[2] + apart || Math.abs(b - box[1]) >= down + box[3] + apart);
      });
    if (!spot) continue;
    taken.push([...spot, across, down]);
    pen.beginPath();
    if (minor) {
      [pen.strokeStyle, pen.lineWidth] = ["#fffd", 3];
      pen.strokeText(shown, ...spot);
    } else {
      [pen.strokeStyle, pen.lineWidth, pen.fillStyle] = ["#1b223366", 1, "#ffffffe8"];
      if (clear || Math.hypot(spot[0] - x, spot[1] - y) > 2 * down) pen.moveTo(x, y), pen.lineTo(...spot), pen.stroke(), pen.beginPath();
      pen.roundRect(spot[0] - across, spot[1] - down, 2 * across, 2 * down, down);
      pen.fill();
      pen.strokeStyle = "#1b223326";
      pen.stroke();
    }
    pen.fillStyle = INK;
    pen.fillText(shown, spot[0], spot[1] + 0.5);
  }
}
