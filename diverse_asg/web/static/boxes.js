// Arithmetic of boxes, which are [x1, y1, x2, y2] in pixels of the upright photo.

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const rounded = (box) => box.map((value) => Math.round(value * 100) / 100);
export const area = ([x1, y1, x2, y2]) => (x2 - x1) * (y2 - y1);
export const sameBox = (a, b) => a.every((edge, index) => Math.abs(edge - b[index]) < 0.02);
export const spanning = ([xa, ya], [xb, yb]) => rounded([Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)]);
export const holds = ([x1, y1, x2, y2], [x, y], margin = 0) => x >= x1 - margin && x <= x2 + margin && y >= y1 - margin && y <= y2 + margin;
export const smallest = (entries) => entries.toSorted((a, b) => area(a.box) - area(b.box))[0];

// Intersection over union.
export function iou(a, b) {
  const shared = (low, high) => Math.max(0, Math.min(a[high], b[high]) - Math.max(a[low], b[low]));
  const both = shared(0, 2) * shared(1, 3);
  return both / (area(a) + area(b) - both);
}

// Clockwise, so the corner opposite one is two further on.
export const corners = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];

export function moved([x1, y1, x2, y2], [right, down], { width, height }) {
  const [dx, dy] = [clamp(right, -x1, width - x2), clamp(down, -y1, height - y2)];
  return rounded([x1 + dx, y1 + dy, x2 + dx, y2 + dy]);
}

export function grown([x1, y1, x2, y2], [right, down], { width, height }) {
  return rounded([x1, y1, clamp(x2 + right, x1 + width / 100, width), clamp(y2 + down, y1 + height / 100, height)]);
}
