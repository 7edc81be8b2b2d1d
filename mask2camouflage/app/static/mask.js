// Masks as runs of rows in each column, as in COCO. No bitmap is made, so size costs little.

// COCO's text form: five bits a character, and each length relative to the last but one.
function runLengths(text) {
  const counts = [];
  for (let at = 0; at < text.length;) {
    let [value, scale, code] = [0, 1, 0];
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * scale;
      scale *= 32;
    } while (code & 32);
    if (code & 16) value -= scale;
    counts.push(value + (counts.length > 2 ? counts.at(-2) : 0));
  }
  return counts;
}

// A column is the rising rows at which the mask starts, ends, starts, ...
function withSpan(column, top, bottom, filled) {
  const above = column.filter((row) => row < top);
  const below = column.filter((row) => row > bottom);
  const differs = (edges) => Boolean(edges.length % 2) !== filled;
  return [
    ...above,
    ...(differs(above) ? [top] : []),
    ...(differs(below) ? [bottom] : []),
    ...below,
  ];
}

const covers = (column, row) => column.findLastIndex((edge) => edge <= row) % 2 === 0;

export class Mask {
  constructor(width, height, text = "") {
    Object.assign(this, { width, height, columns: new Map() });
    let at = 0;
    runLengths(text).forEach((length, index) => {
      const end = at + length;
      for (let x = Math.floor(at / height); index % 2 && length && x * height < end; x++) {
        this.#set(x, at - x * height, end - x * height, true);
      }
      at = end;
    });
  }

  #column(x) {
    return this.columns.get(x) ?? [];
  }

  #set(x, from, to, filled) {
    const [top, bottom] = [Math.max(from, 0), Math.min(to, this.height)];
    if (x < 0 || x >= this.width || top >= bottom) return;
    const column = withSpan(this.#column(x), top, bottom, filled);
    if (column.length) this.columns.set(x, column);
    else this.columns.delete(x);
  }

  get isEmpty() {
    return this.columns.size === 0;
  }

  has({ x, y }) {
    return covers(this.#column(Math.floor(x)), y);
  }

  // A round brush, from one point to another.
  stroke(from, to, radius, filled) {
    const steps = Math.ceil((4 * Math.hypot(to.x - from.x, to.y - from.y)) / radius) || 1;
    for (let step = 0; step <= steps; step++) {
      const [cx, cy] = ["x", "y"].map(
        (axis) => from[axis] + ((to[axis] - from[axis]) * step) / steps,
      );
      for (let x = Math.ceil(cx - radius - 0.5); x + 0.5 <= cx + radius; x++) {
        const half = Math.sqrt(Math.max(0, radius ** 2 - (x + 0.5 - cx) ** 2));
        this.#set(x, Math.round(cy - half), Math.round(cy + half), filled);
      }
    }
  }

  // COCO's list form.
  counts() {
    const edges = [...this.columns]
      .sort(([a], [b]) => a - b)
      .flatMap(([x, column]) => column.map((row) => x * this.height + row));
    return [...edges, this.width * this.height].map(
      (edge, index) => edge - (edges[index - 1] ?? 0),
    );
  }

  // The pixels' borders as closed loops, in SVG's notation.
  path() {
    const stride = this.height + 1;
    const exits = new Map();
    const link = (x, y, toX, toY) => {
      const key = x * stride + y;
      exits.set(key, [...(exits.get(key) ?? []), toX * stride + toY]);
    };
    for (const x of new Set([...this.columns.keys()].flatMap((x) => [x, x + 1]))) {
      const [left, right] = [this.#column(x - 1), this.#column(x)];
      right.forEach((y, index) => (index % 2 ? link(x + 1, y, x, y) : link(x, y, x + 1, y)));
      const rows = [...left, ...right].sort((a, b) => a - b);
      for (let index = 0; index < rows.length; index += 2) {
        const [top, bottom] = [rows[index], rows[index + 1]];
        if (top === bottom) continue;
        if (covers(left, top)) link(x, top, x, bottom);
        else link(x, bottom, x, top);
      }
    }
    const point = (key) => `${Math.floor(key / stride)} ${key % stride}`;
    let path = "";
    for (const [start, onward] of exits) {
      while (onward.length) {
        path += `M${point(start)}`;
        for (let at = onward.pop(); at !== start; at = exits.get(at).pop()) path += `L${point(at)}`;
        path += "Z";
      }
    }
    return path;
  }
}
