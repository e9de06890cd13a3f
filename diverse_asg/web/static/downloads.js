// Files that the page gives to a person.

import { html } from "./dom.js";

const UTF8_NAMES = 0x800;
const encode = (text) => new TextEncoder().encode(text);
export const stemOf = (name) => name.replace(/^.*[\\/]|\.[^.\\/]*$/g, "");

export function download(name, ...pieces) {
  const href = URL.createObjectURL(new Blob(pieces));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

// A .txt file for each photo that keeps a caption, in a ZIP file if there are several.
export function downloadCaptions(photos) {
  const files = new Map(); // by the name in small letters, since many disks do not tell cases apart
  for (const photo of photos.filter(({ captions }) => captions.length)) {
    let name = `${stemOf(photo.name)}.txt`;
    for (let count = 2; files.has(name.toLowerCase()); count += 1) name = `${stemOf(photo.name)} (${count}).txt`;
    files.set(name.toLowerCase(), [name, photo.captions.map(({ text }) => `${text}\n`).join("")]);
  }
  if (files.size > 1) download("captions.zip", ...zipped([...files.values()]));
  else files.forEach((file) => download(...file));
}

function crc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit += 1) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

// Little-endian numbers of two and of four bytes.
const short = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
const long = (...values) => values.flatMap((value) => short(value, value >>> 16));

// Without compression. Each file follows a header, which the directory at the end repeats with the file's offset.
function zipped(files) {
  const now = new Date();
  const time = (now.getHours() << 11) | (now.getMinutes() << 5);
  const date = ((now.getFullYear() - 1980) << 9) | ((now.getMonth() + 1) << 5) | now.getDate();
  const [pieces, directory] = [[], []];
  let offset = 0;
  for (const [name, content] of files.map((file) => file.map(encode))) {
    const about = [...short(20, UTF8_NAMES, 0, time, date), ...long(crc32(content), content.length, content.length), ...short(name.length, 0)];
    const header = [...long(0x04034b50), ...about, ...name];
    pieces.push(header, content);
    directory.push(...long(0x02014b50), ...short(20), ...about, ...short(0, 0, 0), ...long(0, offset), ...name);
    offset += header.length + content.length;
  }
  const end = [...long(0x06054b50), ...short(0, 0, files.length, files.length), ...long(directory.length, offset), ...short(0)];
  return [...pieces, directory, end].map((bytes) => Uint8Array.from(bytes));
}
