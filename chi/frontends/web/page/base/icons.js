/** Line icons on a grid of 20. */

const PATHS = {
  archive: "M3 4h14v3.5H3zM4.5 7.5V16h11V7.5M8 11h4",
  bell: "M5 14V9a5 5 0 0 1 10 0v5l1 1H4zM8.5 17.5h3",
  book: "M5 3h10v14l-5-3.5L5 17z",
  branch: "M6 3v14M6 13c0-4 8-2 8-7M12 7.5 14 5l2 2.5",
  check: "m4.5 10.5 3.5 3.5 7.5-8",
  close: "m5 5 10 10M15 5 5 15",
  copy: "M7.5 7.5h9v9h-9zM12.5 7.5v-4h-9v9h4",
  diff: "M10 3v8M6 7h8M6 16h8",
  down: "m5.5 8 4.5 4.5L14.5 8",
  edit: "m4 16 .8-3.5L13.5 4 16 6.5l-8.5 8.7zM12 5.5 14.5 8",
  export: "M10 3v9.5M6.5 9l3.5 3.5L13.5 9M4 16.5h12",
  folder: "M3 5h5l1.5 2H17v8.5H3z",
  image: "M3 4h14v12H3zM3 13l4-4 4 4 2-2 4 4M13 7.5v.01",
  keys: "M2.5 5.5h15v9h-15zM6 8.5v.01M10 8.5v.01M14 8.5v.01M7 11.8h6",
  more: "M4.5 10h.5M9.75 10h.5M15 10h.5",
  panel: "M3 4h14v12H3zM12 4v12",
  plus: "M10 4v12M4 10h12",
  right: "m8 5.5 4.5 4.5L8 14.5",
  search: "M9 3.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11M13 13l4 4",
  send: "M10 16V4.5M5 9l5-5 5 5",
  shield: "m10 3 6 2v5c0 3.5-2.5 6-6 7-3.5-1-6-3.5-6-7V5z",
  sidebar: "M3 4h14v12H3zM8 4v12",
  stop: "M6.5 6.5h7v7h-7z",
  terminal: "m4 6 4 4-4 4M10 14.5h6",
  trash: "M4 6h12M8 6V3.5h4V6M5.5 6l.7 10.5h7.6L14.5 6",
  undo: "M7.5 4 4 7.5 7.5 11M4 7.5h8a4.25 4.25 0 0 1 0 8.5H8",
  warning: "M10 3.5 17.5 16.5h-15zM10 8.5v3.5M10 14.3v.01",
};

/** @typedef {keyof typeof PATHS} IconName */

const SVG = "http://www.w3.org/2000/svg";

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Element[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS(SVG, tag);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.append(...children);
  return element;
}

/** @param {IconName} name */
export function icon(name) {
  const attributes = { viewBox: "0 0 20 20", class: `icon icon-${name}`, "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
