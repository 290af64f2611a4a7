/** @import { Layers, Placed } from "./types.js" */

/** @typedef {Record<string, string | number | null>} Query Empty values are left out */

const PATIENCE_MS = 20_000;

/**
 * @param {string} path
 * @param {Query} query
 */
export function address(path, query = {}) {
  const url = new URL(`api/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) {
    if (value !== null && value !== "") url.searchParams.set(name, String(value));
  }
  return url.href;
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 */
async function request(url, options) {
  const response = await fetch(url, { ...options, signal: AbortSignal.timeout(PATIENCE_MS) }).catch(
    () => Promise.reject(new Error("the console does not answer")),
  );
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new Error(body?.error ?? `the answer could not be read (HTTP ${response.status})`);
}

/**
 * @param {string} path
 * @param {Query} [query]
 */
export const get = (path, query) => request(address(path, query));

/**
 * @param {string} path
 * @param {object} body
 */
export const post = (path, body) =>
  request(address(path), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });

/**
 * @template {keyof Layers} Name
 * @param {Name} name
 * @param {Query} query
 * @returns {Promise<(Layers[Name] & Placed)[]>}
 */
export async function layer(name, query) {
  /** @type {{features: {properties: Layers[Name], geometry: {coordinates: number[]} | null}[]}} */
  const { features } = await get(name, query);
  return features.map(({ properties, geometry }) => ({
    ...properties,
    at: geometry && [geometry.coordinates[1], geometry.coordinates[0]],
  }));
}
