// SVG charts. Their values are also available as text.

import { createElement, createSvgElement } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * Stacked columns over time.
 * @param {string[]} series
 * @param {{ label: string, values: number[] }[]} points
 * @param {(value: number) => string} formatValue
 */
export function renderColumnChart(series, points, formatValue) {
  const sum = (/** @type {number[]} */ values) => values.reduce((total, value) => total + value, 0);
  const maxTotal = Math.max(...points.map(({ values }) => sum(values)));
  const scale = 100 / Math.max(maxTotal, 1);
  const stacks = points.map(({ label, values }, index) => {
    const rectangles = values.map((value, seriesIndex) =>
      createSvgElement("rect", {
        class: `series-${seriesIndex}`,
        x: index + 0.12,
        width: 0.76,
        y: 100 - sum(values.slice(0, seriesIndex + 1)) * scale,
        height: value * scale,
      }),
    );
    const formattedValues = values
      .map((value, seriesIndex) => `${series[seriesIndex]}: ${formatValue(value)}`)
      .join(", ");
    return createSvgElement(
      "g",
      {},
      createSvgElement("title", {}, `${label}. ${formattedValues}`),
      rectangles,
    );
  });
  const totals = series.map((name, seriesIndex) => {
    const total = formatValue(sum(points.map(({ values }) => values[seriesIndex] ?? 0)));
    return createElement(
      "div",
      null,
      createElement("strong", null, total),
      createElement("span", { class: `legend series-${seriesIndex}` }, name),
    );
  });
  const firstLabel = points[0]?.label;
  const lastLabel = points.at(-1)?.label;
  const description = `${series.join(" and ")} from ${firstLabel} to ${lastLabel}, at most ${formatValue(maxTotal)}`;
  return createElement(
    "figure",
    null,
    createElement("figcaption", null, totals),
    createElement("div", { class: "axis" }, formatValue(maxTotal)),
    createSvgElement(
      "svg",
      {
        class: "column-chart",
        viewBox: `0 0 ${points.length} 100`,
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": description,
      },
      stacks,
    ),
    createElement(
      "div",
      { class: "axis" },
      createElement("span", null, firstLabel),
      createElement("span", null, lastLabel),
    ),
  );
}

/**
 * A stacked bar of `values` out of `total`. It is `aria-hidden`, so callers must show the values.
 * @param {number[]} values
 * @param {number} total
 */
export function renderBarChart(values, total) {
  let end = 0;
  const rectangles = values.map((value, seriesIndex) => {
    end += value;
    return createSvgElement("rect", {
      class: `series-${seriesIndex}`,
      x: (100 * (end - value)) / (total || 1),
      width: (100 * value) / (total || 1),
      height: 1,
    });
  });
  return createSvgElement(
    "svg",
    { class: "bar", viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" },
    rectangles,
  );
}
