// What the API answers, as far as the page reads it. Only the type checker loads this file.

/**
 * @typedef {"alarm" | "attention" | "silent" | "no_data" | "ok"} State
 *
 * @typedef {object} Site
 * @property {number} [assets]
 * @property {string[]} [districts]
 * @property {number[] | null} [bbox]
 * @property {string} [error]
 * @property {string | null} user
 * @property {string | null} tiles
 * @property {string} attribution
 *
 * @typedef {"tilt_deg" | "water_mm" | "distance_mm" | "battery_v" | "battery_pct" | "rssi_dbm"} Metric
 *
 * @typedef {Record<Metric, number | null> & {
 *   asset_id: string, name: string | null, district: string | null, sensor_id: string | null,
 *   state: State, age_s: number | null,
 * }} Asset
 *
 * @typedef {object} Alarm
 * @property {string} episode_id
 * @property {string} kind
 * @property {string} state
 * @property {string | null} asset_id
 * @property {string | null} name
 * @property {string | null} district
 * @property {string} sensor_id
 * @property {string} raised_at
 * @property {string | null} cleared_at
 * @property {string} reported_at
 * @property {number} late_s
 * @property {string | null} acknowledged_by
 * @property {string | null} shelved_until
 *
 * @typedef {{sensor_id: string, days_left: number | null}} Maintenance
 *
 * @typedef {{at: [latitude: number, longitude: number] | null}} Placed
 *
 * @typedef {{assets: Asset, alarms: Alarm, "alarm-history": Alarm, maintenance: Maintenance,
 *   clusters: {count: number}}} Layers
 *
 * @typedef {Record<"time" | "min" | "mean" | "max", number[]>} Series
 * @typedef {{step_s: number, series: Partial<Record<Metric, Series>>}} History
 * @typedef {[since: number, until: number]} Span In seconds since 1970
 *
 * @typedef {{stage: string, topic: string, has_run: boolean, lag_records: number,
 *   lag_seconds: number, retention_left_hours: number, expired_unread: number}} Stage
 * @typedef {{client_id: string, spooled: number, dropped_by_spool: number, damaged_spools: number,
 *   dropped_by_broker: number | null, sessions_lost: number, unprotected: boolean}} Ingress
 * @typedef {{stages: Stage[], ingress: Ingress[], passed_by_retention: string[],
 *   database: {rejects: number, frames_missed_last_hour: number} | {unavailable: string}}} Status
 * @typedef {{count: number, code: string, reason: string, topic: string, received_at: string,
 *   payload?: string, payload_base64?: string}} Reject
 * @typedef {{status: Status | {error: string}, rejects: Reject[] | {error: string}}} Pipeline
 */

export {};
