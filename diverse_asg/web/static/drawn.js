// What a person has drawn on a photo, and which of its kept captions that belongs to.

export const lastOwn = ({ past = [], drawing }) => [...past, drawing].findLast((entry) => entry?.isOwn);
export const indexOf = (captions, caption) => captions.findIndex(({ text }) => text === caption?.text);

// The last drawing of a person's, if its caption has been neither kept nor given up.
export function unsettled(photo) {
  const drawing = lastOwn(photo);
  return drawing?.graph.objects.length && !drawing.isSettled && indexOf(photo.captions, drawing.caption) < 0 ? drawing : null;
}

// Captions have no ids. One is known again by its words or, if only those have changed, by its place and its boxes.
export function bookmark(captions, index) {
  const caption = captions[index];
  return caption && { index, text: caption.text, count: captions.length, boxes: String(caption.graph.objects.map(({ box }) => box)) };
}

// -1 if the caption is gone.
export function placeOf(captions, { index, text, count, boxes }) {
  const there = bookmark(captions, index);
  const moved = there?.text === text ? index : indexOf(captions, { text });
  return moved < 0 && there?.count === count && there.boxes === boxes ? index : moved;
}
