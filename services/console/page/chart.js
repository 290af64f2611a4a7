/** @import { Alarm, Asset, History, Metric, Span } from "./types.js" */

import { element } from "./dom.js";
import { LATE_S } from "./episode.js";
import { withGaps } from "./gaps.js";
import { dotted, duration, epoch, moment, number } from "./words.js";

/**
 * @typedef {object} Measure
 * @property {Metric} metric
 * @property {string} title
 * @property {string} unit
 * @property {number} leastSpan So that noise does not fill the chart
 */

const HEIGHT = 116;
const MEAN = 2;
const DAY_S = 86_400;

/** @param {string} name */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const font = (scale = 1) => `${11 * scale}px ${getComputedStyle(document.body).fontFamily}`;

/**
 * @param {number} seconds
 * @param {number} step Between ticks
 */
function tickLabel(seconds, step) {
  const time = new Date(seconds * 1000);
  if (step >= 28 * DAY_S) return time.toLocaleString(undefined, { month: "short" });
  return step >= DAY_S || time.getHours() + time.getMinutes() === 0
    ? time.toLocaleString(undefined, { month: "short", day: "numeric" })
    : time.toLocaleString(undefined, { hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

/**
 * A band for as long as each lasted, and a dashed line on to when the latest late news came.
 * @param {uPlot} plot
 * @param {Alarm[]} episodes Newest first
 */
function markEpisodes(plot, episodes) {
  const { ctx, bbox } = plot;
  const [px, right] = [uPlot.pxRatio, bbox.left + bbox.width];
  const y = bbox.top - 3 * px;
  /** @param {string} time */
  const x = (time) => Math.min(Math.max(plot.valToPos(epoch(time), "x", true), bbox.left), right);
  ctx.save();
  const late = episodes.find((it) => it.late_s >= LATE_S && x(it.reported_at) > bbox.left);
  if (late) {
    const [label, told] = [`reported ${duration(late.late_s)} late`, x(late.reported_at)];
    ctx.fillStyle = ctx.strokeStyle = colour("late");
    ctx.lineWidth = px;
    ctx.setLineDash([3 * px, 2 * px]);
    ctx.stroke(new Path2D(`M${x(late.raised_at)} ${y}H${told}V${bbox.top + bbox.height}`));
    [ctx.font, ctx.textAlign, ctx.textBaseline] = [font(px), "right", "bottom"];
    ctx.fillText(label, Math.max(told, ctx.measureText(label).width), y - 4 * px);
  }
  for (const { raised_at, cleared_at } of episodes) {
    const from = x(raised_at) - 2 * px;
    const width = (cleared_at ? x(cleared_at) : right) - from + 2 * px;
    ctx.fillStyle = colour("episode");
    ctx.fillRect(from, bbox.top, width, bbox.height);
    ctx.fillStyle = colour("alarm");
    ctx.fillRect(from, y - 2 * px, width, 4 * px);
  }
  ctx.restore();
}

/** One measure over time: the mean of each step, in a band from its least to its greatest. */
export class Chart {
  #title = element("h3");
  #note = element("span", { class: "note" });
  #value = element("output", { "aria-live": "off" });
  #frame = element("div", { class: "plot", role: "img" });
  figure = element("figure", {}, element("figcaption", {}, this.#title, this.#note, this.#value));
  /** @type {uPlot | undefined} */
  #plot;
  /** @type {Alarm[]} */
  #episodes = [];
  #latest = "";
  #choices;
  #measure;
  #zoom;

  /**
   * @param {Measure[]} choices The first that has readings is drawn
   * @param {(span: Span) => void} zoom
   */
  constructor(choices, zoom) {
    this.#choices = choices;
    this.#measure = choices[0];
    this.#zoom = zoom;
    this.figure.append(this.#frame);
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(this.figure);
  }

  #size = () => ({ width: this.figure.clientWidth, height: HEIGHT });

  /**
   * @param {{asset: Asset, history: History, span: Span, episodes: Alarm[], note: string}} shown
   */
  show({ asset, history, span, episodes, note }) {
    this.#measure =
      this.#choices.find(({ metric }) => history.series[metric]) ??
      this.#choices.find(({ metric }) => asset[metric] !== null) ??
      this.#choices[0];
    const { metric, title, unit } = this.#measure;
    const [series, latest] = [history.series[metric], asset[metric]];
    this.#episodes = episodes;
    this.#latest = latest === null ? "" : number(latest) + unit;
    this.#title.textContent = title;
    this.#note.textContent = note;
    this.#value.textContent = this.#latest;
    this.figure.classList.toggle("blank", !series);
    this.#frame.hidden = !series;
    if (!series) return;

    const data = withGaps(series);
    const range = `${number(Math.min(...series.min))} to ${number(Math.max(...series.max))}${unit}`;
    const gaps = data[0].length - series.time.length;
    this.#frame.ariaLabel = `${title}: ${range}. Gaps: ${gaps}. Alarms: ${episodes.length}.`;
    this.#plot ??= new uPlot(this.#options(), data, this.#frame);
    this.#plot.setData(data, false);
    this.#plot.setScale("x", { min: span[0], max: span[1] });
  }

  /** @param {uPlot} plot */
  #readOut({ cursor: { idx }, data }) {
    const [time, min, mean, max] = data.map((column) => column[idx ?? -1]);
    if (time == null || min == null || mean == null || max == null) return this.#latest;
    const value = min === max ? number(mean) : `${number(min)} to ${number(max)}`;
    return dotted(moment(time), value + this.#measure.unit);
  }

  /** @returns {uPlot.Options} */
  #options() {
    const axis = { stroke: () => colour("muted"), font: font(), ticks: { show: false } };
    const edge = { width: 0, points: { show: false } };
    return {
      ...this.#size(),
      padding: [20, 16, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { setScale: false },
        sync: { key: "all" },
      },
      scales: {
        y: {
          range: (_, min, max) => {
            const margin = Math.max(0, this.#measure.leastSpan - (max - min)) / 2;
            const least = min >= 0 ? Math.max(0, min - margin) : min - margin;
            return uPlot.rangeNum(least, max + margin, 0.1, true);
          },
        },
      },
      axes: [
        {
          ...axis,
          size: 22,
          space: 64,
          grid: { show: false },
          values: (_, ticks, __, ___, step) => ticks.map((tick) => tickLabel(tick, step)),
        },
        { ...axis, size: 42, space: 24, grid: { stroke: () => colour("line"), width: 1 } },
      ],
      series: [
        {},
        edge,
        {
          stroke: () => colour("accent"),
          width: 1.5,
          // A reading between two gaps has no line to show it.
          points: {
            show: false,
            size: 5,
            fill: () => colour("accent"),
            filter: ({ data: { [MEAN]: means } }) =>
              [...means.keys()].filter((at) => means[at - 1] == null && means[at + 1] == null),
          },
        },
        edge,
      ],
      bands: [{ series: [3, 1], fill: () => colour("spread") }],
      hooks: {
        drawAxes: [(plot) => markEpisodes(plot, this.#episodes)],
        setCursor: [
          (plot) => {
            this.#value.textContent = this.#readOut(plot);
          },
        ],
        setSelect: [
          (plot) => {
            const { left, width } = plot.select;
            plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
            if (width > 4) this.#zoom([plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
          },
        ],
      },
    };
  }
}
