/** @import { Series } from "./types.js" */

const NEIGHBOURS = 5;
const LONGEST_USUAL = 2.5;

/**
 * As columns of time, least, mean and greatest, with nulls where readings are missing.
 * A pause is judged by those around it, since a device may change how often it reports.
 * @param {Series} series
 * @returns {[number[], ...(number | null)[][]]}
 */
export function withGaps({ time, min, mean, max }) {
  const pauses = time.slice(1).map((at, index) => at - time[index]);
  const endsInGap = pauses.map((pause, index) => {
    const around = pauses.slice(Math.max(0, index - NEIGHBOURS), index + NEIGHBOURS + 1);
    return pause > LONGEST_USUAL * around.sort((a, b) => a - b)[(around.length - 1) >> 1];
  });
  const broken = (/** @type {number[]} */ values) =>
    values.flatMap((value, index) => (endsInGap[index] ? [value, null] : [value]));
  return [
    time.flatMap((at, index) => (endsInGap[index] ? [at, at + pauses[index] / 2] : [at])),
    ...[min, mean, max].map(broken),
  ];
}
