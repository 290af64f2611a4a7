// What is drawn on the map. Each function describes a mark, which `Marks` builds only if it is new.

/** @import { Placed, State } from "./types.js" */

import { element, symbol } from "./dom.js";
import { choose, chosen } from "./view.js";
import { counted, dotted, STATES } from "./words.js";

/** @typedef {{key: string, build: () => L.Marker}} Mark */

/** @type {State[]} */
const LOWEST_FIRST = ["ok", "no_data", "silent", "attention", "alarm"];

const compact = new Intl.NumberFormat(undefined, { notation: "compact" });

/**
 * @param {Placed & {asset_id: string | null, name: string | null, sensor_id: string | null}} place
 * @param {State} state
 * @returns {Mark[]}
 */
export function pin({ at, asset_id, name, sensor_id }, state) {
  if (!at) return [];
  const [label, isChosen] = [asset_id ?? sensor_id, asset_id === chosen("asset")];
  const build = () => {
    const attributes = { class: isChosen ? "pin chosen" : "pin", "data-state": state };
    const html = element("div", attributes, symbol(state), element("span", {}, label));
    return L.marker(at, {
      icon: L.divIcon({ html, className: "", iconSize: [22, 22] }),
      title: dotted(label, name, STATES[state]),
      // A thousand tab stops help nobody: search and the alarm list reach every asset.
      keyboard: false,
      zIndexOffset: 10_000 * (1 + (isChosen ? LOWEST_FIRST.length : LOWEST_FIRST.indexOf(state))),
    }).on("click", () => choose("asset", asset_id ?? ""));
  };
  return [{ key: JSON.stringify([label, name, at, state, isChosen]), build }];
}

/**
 * @param {Placed & {count: number}} cluster
 * @param {number} largest
 * @param {L.Map} map
 * @returns {Mark[]}
 */
export function bubble({ at, count }, largest, map) {
  if (!at) return [];
  const size = Math.round(26 + 26 * Math.sqrt(count / largest));
  const build = () => {
    const html = element("div", { class: "cluster" }, compact.format(count));
    return L.marker(at, {
      icon: L.divIcon({ html, className: "", iconSize: [size, size] }),
      title: counted(count, "asset"),
      keyboard: false,
    }).on("click", () => map.setView(at, map.getZoom() + 2));
  };
  return [{ key: JSON.stringify([at, count, size]), build }];
}

export class Marks {
  /** @type {Map<string, L.Marker>} */
  #drawn = new Map();
  #map;

  /** @param {L.Map} map */
  constructor(map) {
    this.#map = map;
  }

  /** @param {Mark[]} marks */
  show(marks) {
    const wanted = new Set(marks.map(({ key }) => key));
    for (const [key, marker] of this.#drawn) {
      if (wanted.has(key)) continue;
      marker.remove();
      this.#drawn.delete(key);
    }
    for (const { key, build } of marks) {
      if (!this.#drawn.has(key)) this.#drawn.set(key, build().addTo(this.#map));
    }
  }
}
