import { layer } from "./api.js";
import { byId, element, patch, symbol } from "./dom.js";
import { chosen, linkTo } from "./view.js";
import { dotted, STATES } from "./words.js";

const MOST_FOUND = 8;
const TYPING_PAUSE_MS = 150;

const [form, field, list] = [byId("search"), byId("query", HTMLInputElement), byId("found")];
let timer = 0;

/** @param {string} text */
async function matches(text) {
  const district = chosen("district");
  const [exact, partial] = await Promise.all([
    layer("assets", { asset: text, district }),
    layer("assets", { q: text, district, limit: MOST_FOUND }),
  ]);
  const assets = [...exact, ...partial.filter(({ asset_id }) => asset_id !== text)];
  const rows = assets.map(({ asset_id, name, district, state }) =>
    element(
      "a",
      { href: linkTo("asset", asset_id) },
      symbol(state),
      element("b", {}, asset_id),
      element("span", {}, dotted(name, district, STATES[state])),
    ),
  );
  return rows.length ? rows : ["No asset matches"];
}

async function search() {
  clearTimeout(timer);
  const text = field.value.trim();
  const rows = text ? await matches(text).catch((error) => [String(error.message)]) : [];
  if (text !== field.value.trim()) return;
  patch(
    list,
    rows.map((row) => element("li", {}, row)),
  );
}

function clear() {
  field.value = "";
  list.replaceChildren();
}

field.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(search, TYPING_PAUSE_MS);
});
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await search();
  list.querySelector("a")?.click();
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return clear();
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  /** @type {(HTMLElement | null)[]} */
  const stops = [field, ...list.querySelectorAll("a")];
  stops.at((stops.indexOf(form.querySelector(":focus")) + step) % stops.length)?.focus();
});
// Safari does not focus a link that is pressed, so the list would close before the click.
list.addEventListener("mousedown", (event) => event.preventDefault());
list.addEventListener("click", () => setTimeout(clear));
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  field.focus();
});
