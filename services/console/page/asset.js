/** @import { Measure } from "./chart.js" */
/** @import { Alarm, Asset, History, Span } from "./types.js" */

import { address, get, layer } from "./api.js";
import { Chart } from "./chart.js";
import { byId, element, patch, symbol } from "./dom.js";
import { daysLeft, episodeCard } from "./episode.js";
import { reveal } from "./map.js";
import { poll } from "./poll.js";
import { choose, chosen, onChange } from "./view.js";
import { dotted, duration, epoch, STATES } from "./words.js";

const MOST_EPISODES = 200;

/** @type {Record<string, Measure[]>} By the first word of the alarm kinds that each explains */
const MEASURES = {
  cover: [{ metric: "tilt_deg", title: "Tilt", unit: "°", leastSpan: 10 }],
  water: [
    { metric: "water_mm", title: "Water level", unit: " mm", leastSpan: 100 },
    { metric: "distance_mm", title: "Distance to water", unit: " mm", leastSpan: 100 },
  ],
  battery: [
    { metric: "battery_v", title: "Battery", unit: " V", leastSpan: 0.3 },
    { metric: "battery_pct", title: "Battery", unit: "%", leastSpan: 10 },
  ],
  weak: [{ metric: "rssi_dbm", title: "Signal", unit: " dBm", leastSpan: 20 }],
};

const [panel, body] = [byId("asset"), byId("asset-body")];
const ranges = [...byId("ranges").querySelectorAll("input")];
/** @type {number | Span} The last so many hours, or what was dragged out on a chart */
let range = Number(ranges.find((input) => input.checked)?.value);
let shownId = "";
/** @type {Element | null} */
let opener = null;

const charts = Object.entries(MEASURES).map(([subject, choices]) => ({
  subject,
  chart: new Chart(choices, (span) => {
    for (const input of ranges) input.checked = false;
    range = span;
    refresh();
  }),
}));
byId("charts").append(...charts.map(({ chart }) => chart.figure));

/**
 * @param {Alarm} episode
 * @param {string} subject
 */
function belongsOn({ kind }, subject) {
  const [first] = kind.split("_");
  return first === subject || !(first in MEASURES);
}

/** @param {Asset} asset */
function facts({ state, age_s, name, district, sensor_id, asset_id }) {
  const heard = age_s === null ? "Never heard" : `Heard ${duration(age_s)} ago`;
  const sensor = sensor_id !== null && sensor_id !== asset_id && `Sensor ${sensor_id}`;
  return [
    element("p", {}, dotted(name, district, sensor)),
    element("p", {}, symbol(state), element("b", {}, STATES[state]), heard),
  ];
}

const refresh = poll(10_000, async () => {
  const id = chosen("asset");
  if (!id) return;
  const now = Date.now() / 1000;
  /** @type {Span} */
  const span = typeof range === "number" ? [now - range * 3600, now] : range;
  const [since, until] = span.map((seconds) => new Date(seconds * 1000).toISOString());
  const [[asset], history, everyEpisode, maintenance] = await Promise.all([
    layer("assets", { asset: id }),
    /** @type {Promise<History>} */ (get("history", { asset: id, since, until })),
    layer("alarm-history", { asset: id, limit: MOST_EPISODES }),
    layer("maintenance", { asset: id }),
  ]);
  if (id !== chosen("asset")) return;
  patch(byId("asset-facts"), asset ? facts(asset) : [element("p", {}, "There is no such asset.")]);
  body.hidden = !asset;
  if (!asset) return;
  if (id !== shownId && asset.at) reveal(asset.at);
  shownId = id;

  const episodes = everyEpisode.filter(
    ({ raised_at, cleared_at }) =>
      epoch(raised_at) < span[1] && (!cleared_at || epoch(cleared_at) > span[0]),
  );
  for (const { subject, chart } of charts) {
    const note = (subject === "battery" && daysLeft(maintenance[0])) || "";
    const own = episodes.filter((episode) => belongsOn(episode, subject));
    chart.show({ asset, history, span, episodes: own, note });
  }
  byId("export", HTMLAnchorElement).href = address("history.csv", { asset: id, since, until });
  patch(byId("episodes"), [
    element("h2", {}, episodes.length ? "Alarms in this range" : "No alarms in this range"),
    ...episodes.map((episode) => episodeCard(episode, maintenance)),
  ]);
});

function open() {
  const id = chosen("asset");
  if (!panel.contains(document.activeElement)) opener = document.activeElement;
  [shownId, panel.hidden, body.hidden] = ["", !id, true];
  byId("asset-id").textContent = id;
  byId("asset-facts").replaceChildren();
  if (id) byId("asset-id").focus();
  else if (opener instanceof HTMLElement) opener.focus();
  refresh();
}

for (const input of ranges) {
  input.addEventListener("change", () => {
    range = Number(input.value);
    refresh();
  });
}
byId("close").addEventListener("click", () => choose("asset", ""));
panel.addEventListener("keydown", ({ key }) => key === "Escape" && choose("asset", ""));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
addEventListener("alarmschange", refresh);
addEventListener("acted", refresh);
onChange("asset", open);
open();
