// The server names options and nodes as its API does. A person knows them by their labels on the page.

const LABELS = { n: "Captions", min_words: "Fewest words", max_words: "Most words", diversity: "Variety" };
const REWORDINGS = [
  [/^(upload|graph|the request): /, ""],
  [/^n\b|^diversity\b|\b(min_words|max_words)\b/g, (name) => `“${LABELS[name]}”`],
  [/^(captions\[\d+\]\S*|find): /, ""],
  [/^objects\[(\d+)\]\.?(\w*)\S*:/, (_, at, key) => `Box ${Number(at) + 1}${key && `, ${key}`}:`],
  [/^relations\[(\d+)\]\S*:/, (_, at) => `Arrow ${Number(at) + 1}:`],
  [/^objects: /, "Boxes: "],
  [/the box of '[^']*'/, "a box"],
  [/Input should be a valid integer.*/, "it must be a whole number"],
  [/Input should be a valid dictionary.*/, "this is not a graph"],
  [/Field required/, "it is missing"],
  [/Input should/, "it must"],
  [/^not valid JSON.*/, "this is not a graph file"],
  [/^(avoid|people|subject|prefix|detail|the|this|a|it|not|no)\b/, (word) => word[0].toUpperCase() + word.slice(1)],
];

export const plain = (detail) => REWORDINGS.reduce((text, [pattern, words]) => text.replace(pattern, words), detail);

// Only our own errors are written for a person.
export function messageOf(error) {
  if (error.name === "Error") return error.message;
  console.error(error);
  return "Something went wrong on this page. Please reload it.";
}
