/** @import { Asset, Placed, Site, State } from "./types.js" */

import { layer } from "./api.js";
import { byId, element, patch, symbol } from "./dom.js";
import { severity } from "./episode.js";
import { bubble, Marks, pin } from "./markers.js";
import { poll } from "./poll.js";
import { chosen, onChange } from "./view.js";
import { counted, number, STATES } from "./words.js";

const MOST_PINS = 1000;
const MOST_ALARM_PINS = 300;
const MOST_LABELS = 40;
const CLUSTER_PX = 72;
const CLUSTERS_FRESH_MS = 60_000;
const STREET_ZOOM = 17;

const frame = byId("map");
const map = L.map(frame, { attributionControl: false, minZoom: 2, maxZoom: 19 });
map.setView([30, 0], 2);
L.control.scale({ imperial: false, position: "topright" }).addTo(map);
const marks = new Marks(map);

/** @type {L.GridLayer | undefined} */
let ground;
/** @type {L.LatLngBounds | undefined} */
let extent;
/** @type {L.LatLngTuple | null} */
let target = null;
let isFramed = false;
let recent = { view: "", askedAt: 0, clusters: /** @type {(Placed & {count: number})[]} */ ([]) };

/** @param {Site} site */
export function showSite({ tiles, attribution, bbox, assets }) {
  ground ??= tiles
    ? L.tileLayer(tiles, { className: "basemap", maxZoom: 19 })
    : L.gridLayer({ className: "graticule" });
  ground.addTo(map);
  // Tiles blur between their zoom levels.
  map.options.zoomSnap = tiles ? 1 : 0.25;
  byId("attribution").textContent = attribution;
  byId("no-assets").hidden = assets !== 0;
  if (!bbox) return;
  extent = L.latLngBounds([bbox[1], bbox[0]], [bbox[3], bbox[2]]);
  refresh();
}

/**
 * Brings a place into view, close enough that assets are drawn singly.
 * @param {L.LatLngTuple} at
 */
export function reveal(at) {
  target = at;
  refresh();
}

/** @param {L.LatLngBounds} whole */
async function frameDistrict(whole) {
  const district = chosen("district");
  const cell = Math.max((whole.getEast() - whole.getWest()) / 64, 1e-5);
  const clusters = district ? await layer("clusters", { district, cell }) : [];
  const places = clusters.flatMap(({ at }) => (at ? [at] : []));
  map.fitBounds(places.length ? places : whole, {
    paddingTopLeft: [32, 32],
    paddingBottomRight: [32, 64],
    maxZoom: STREET_ZOOM,
    animate: false,
  });
}

const selection = () => ({
  bbox: map.getBounds().pad(0.02).toBBoxString(),
  district: chosen("district"),
});

/** Assets seldom move, and counting a city's is the dearest query that the page makes. */
async function clustersInView() {
  const query = { ...selection(), cell: (CLUSTER_PX * 360) / (256 * 2 ** map.getZoom()) };
  const view = JSON.stringify(query);
  if (view !== recent.view || Date.now() - recent.askedAt > CLUSTERS_FRESH_MS) {
    recent = { view, askedAt: Date.now(), clusters: await layer("clusters", query) };
  }
  return { clusters: recent.clusters, total: recent.clusters.reduce((n, it) => n + it.count, 0) };
}

/** @param {(Asset & Placed)[]} assets */
function showAssets(assets) {
  marks.show(assets.flatMap((asset) => pin(asset, asset.state)));
  const count = (/** @type {State} */ state) => assets.filter((it) => it.state === state).length;
  const troubled = count("alarm") + count("attention");
  frame.dataset.labels =
    assets.length <= MOST_LABELS ? "all" : troubled <= MOST_LABELS ? "troubled" : "none";
  const entry = (/** @type {State} */ state) =>
    element("li", {}, symbol(state), STATES[state], element("b", {}, number(count(state))));
  patch(byId("legend"), /** @type {State[]} */ (Object.keys(STATES)).map(entry));
}

/** @param {Awaited<ReturnType<typeof clustersInView>>} counts */
async function showClusters({ clusters, total }) {
  const alarms = await layer("alarms", { ...selection(), limit: MOST_ALARM_PINS });
  const largest = Math.max(...clusters.map(({ count }) => count));
  marks.show([
    ...clusters.flatMap((cluster) => bubble(cluster, largest, map)),
    ...alarms.flatMap((alarm) => pin(alarm, severity(alarm))),
  ]);
  frame.dataset.labels = alarms.length <= MOST_LABELS ? "troubled" : "none";
  const pinned = alarms.length < MOST_ALARM_PINS ? "their" : `their first ${MOST_ALARM_PINS}`;
  const words = `and ${pinned} alarms. Zoom in to see each.`;
  patch(byId("legend"), [element("li", {}, element("b", {}, counted(total, "asset")), words)]);
}

const refresh = poll(4000, async () => {
  if (!extent) return;
  if (!isFramed) await frameDistrict(extent);
  isFramed = true;
  if (target) {
    const at = target;
    target = null;
    if ((await clustersInView()).total > MOST_PINS)
      map.setView(at, STREET_ZOOM, { animate: false });
    else map.panInside(at, { padding: [48, 48], animate: false });
  }
  const counts = await clustersInView();
  if (counts.total > MOST_PINS) await showClusters(counts);
  else showAssets(await layer("assets", { ...selection(), limit: 2 * MOST_PINS }));
});

map.on("moveend", refresh);
new ResizeObserver(() => map.invalidateSize()).observe(frame);
addEventListener("alarmschange", refresh);
onChange("asset", refresh);
onChange("district", () => {
  isFramed = false;
  refresh();
});
