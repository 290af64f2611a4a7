// What the page shows is kept in the address, so that links and the Back button work.

/** @typedef {"asset" | "district" | "tab"} Key */

const current = () => new URLSearchParams(location.hash.slice(1));

/** @param {Key} key */
export const chosen = (key) => current().get(key) ?? "";

/**
 * @param {Key} key
 * @param {string} value
 */
export function linkTo(key, value) {
  const next = current();
  if (value) next.set(key, value);
  else next.delete(key);
  return `#${next}`;
}

/**
 * @param {Key} key
 * @param {string} value
 */
export function choose(key, value) {
  location.hash = linkTo(key, value);
}

/**
 * @param {Key} key
 * @param {() => void} react
 */
export function onChange(key, react) {
  let last = chosen(key);
  addEventListener("hashchange", () => {
    if (chosen(key) === last) return;
    last = chosen(key);
    react();
  });
}
