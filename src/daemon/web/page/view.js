// Elements and words. Whatever the server says enters the page as a text node, and in no other way.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {string} tag
 * @param {string} classes
 * @param {...Child} children
 */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children) if (child) made.append(child);
  return made;
}

/**
 * Gives `parent` these children, and changes only what differs, so that an update does not undo a selection.
 * @param {Element} parent
 * @param {Node[]} children
 */
export function patch(parent, children) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    if (!old) {
      parent.append(child);
    } else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) {
      patch(old, [...child.childNodes]);
    } else if (!old.isEqualNode(child)) {
      old.replaceWith(child);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const times = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
  timeZoneName: "short",
});

/** @param {number} value */
export const number = (value) => numbers.format(value < 100 ? value : Math.round(value));

/** @param {number} instant */
export const time = (instant) => times.format(instant);

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/**
 * A span in its two largest units.
 * @param {number} millis
 */
export function span(millis) {
  const seconds = Math.max(0, millis) / 1000;
  if (seconds < 60) return `${number(seconds < 10 ? seconds : Math.floor(seconds))}s`;
  const [large, small, big, little] =
    seconds < 3600 ? [60, 1, "m", "s"] : seconds < 172800 ? [3600, 60, "h", "m"] : [86400, 3600, "d", "h"];
  const rest = Math.floor((seconds % large) / small);
  return `${Math.floor(seconds / large)}${big}${rest ? ` ${rest}${little}` : ""}`;
}

/** @param {number} millis */
export const ago = (millis) => (millis < 2000 ? "just now" : `${span(millis - (millis % 1000))} ago`);
