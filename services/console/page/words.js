/** @import { State } from "./types.js" */

/** @type {Record<State, string>} */
export const STATES = {
  alarm: "Alarm",
  attention: "Attention",
  silent: "Silent",
  no_data: "No data",
  ok: "OK",
};

/** @type {Record<string, string>} */
const KINDS = {
  cover_tripped: "Cover lifted",
  water_high: "High water",
  water_rising: "Water rising",
  battery_low: "Battery low",
  battery_decay: "Battery failing",
  weak_signal: "Weak signal",
  geofence: "Out of place",
  sensor_silent: "Sensor silent",
  district_silent: "District silent",
  pipeline_blind: "Pipeline blind",
};

/** @param {string} kind */
export const kindName = (kind) => KINDS[kind] ?? kind;

/** @param {number} value */
export const number = (value) => value.toLocaleString(undefined, { maximumFractionDigits: 2 });

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {(string | null | false)[]} parts */
export const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {string} time */
export const epoch = (time) => Date.parse(time) / 1000;

/** @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.max(0, Math.floor(seconds))} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours < 48) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  return counted(Math.floor(hours / 24), "day");
}

/**
 * In the browser's time zone, with as much of the date as differs from today's.
 * @param {number} seconds
 */
export function moment(seconds) {
  const [then, now] = [new Date(seconds * 1000), new Date()];
  return then.toLocaleString(undefined, {
    ...(then.getFullYear() !== now.getFullYear() && { year: "numeric" }),
    ...(then.toDateString() !== now.toDateString() && { month: "short", day: "numeric" }),
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  });
}
