/** @import { Site } from "./types.js" */

import "./alarms.js";
import "./asset.js";
import "./pipeline.js";
import "./search.js";
import { showUser } from "./actions.js";
import { get } from "./api.js";
import { byId, element, patch } from "./dom.js";
import { showSite } from "./map.js";
import { poll } from "./poll.js";
import { choose, chosen, linkTo } from "./view.js";

const FIRST_IMPORT_PAUSE_MS = 2000;

const filter = byId("district", HTMLSelectElement);
/** @type {string[]} */
let districts = [];
let emptyTimer = 0;

function showChoices() {
  const names = new Set(["", ...districts, chosen("district")]);
  patch(
    filter,
    [...names].map((value) => element("option", { value }, value || "All districts")),
  );
  filter.value = chosen("district");
  const shown = chosen("tab") === "pipeline" ? "pipeline" : "alarms";
  for (const name of ["alarms", "pipeline"]) {
    const tab = byId(`${name}-tab`, HTMLAnchorElement);
    tab.href = linkTo("tab", name === "alarms" ? "" : name);
    tab.ariaCurrent = String(name === shown);
    byId(name).hidden = name !== shown;
  }
}

const refresh = poll(60_000, async () => {
  /** @type {Site} */
  const site = await get("site");
  showUser(site.user);
  showSite(site);
  if (site.error) throw new Error(site.error);
  districts = site.districts ?? [];
  showChoices();
  clearTimeout(emptyTimer);
  if (site.assets === 0) emptyTimer = setTimeout(refresh, FIRST_IMPORT_PAUSE_MS);
});

filter.addEventListener("change", () => choose("district", filter.value));
addEventListener("hashchange", showChoices);
showChoices();
