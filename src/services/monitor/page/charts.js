// The plots. `uPlot` is a global, from uplot.js.

const HEIGHT = 170;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function bytes(value) {
  const unit = Math.min(4, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${+(value / 1024 ** unit).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

function clock(seconds, withSeconds) {
  return new Date(seconds * 1000).toTimeString().slice(0, withSeconds ? 8 : 5);
}

/** Each line is its key in a point, its label and its colour. */
const CHARTS = [{
  title: "Messages per second",
  format: compact.format,
  lines: [["inMsgs", "In", "--in"], ["outMsgs", "Out", "--out"]],
}, {
  title: "Bytes per second",
  format: bytes,
  steps: Array.from({ length: 44 }, (_, power) => 2 ** power),
  lines: [["inBytes", "In", "--in"], ["outBytes", "Out", "--out"]],
}, {
  title: "Backlog for the hub",
  format: compact.format,
  needsForwarding: true,
  lines: [["backlog", "Messages", "--backlog"]],
}];

/** Looked up at each drawing, so that the plots follow a change between light and dark. */
const colour = (name, alpha = "") => () =>
  getComputedStyle(document.body).getPropertyValue(name).trim() + alpha;

function create({ title, format, steps, lines }, parent) {
  const box = parent.appendChild(document.createElement("div"));
  const axis = {
    stroke: colour("--muted"),
    font: "11px system-ui, sans-serif",
    grid: { stroke: colour("--line"), width: 1 },
    ticks: { show: false },
  };
  // With no pointer over a plot, its legend gives the newest point.
  const legend = (show) => (plot, value, series) => {
    value ??= plot.data[series]?.at(-1);
    return value === undefined ? "–" : show(value);
  };
  const plot = new uPlot(
    {
      title,
      width: box.clientWidth,
      height: HEIGHT,
      padding: [10, 16, 0, 0],
      cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
      scales: { y: { range: (_plot, _min, max) => [0, Math.max(4, max * 1.1)] } },
      axes: [
        {
          ...axis,
          size: 26,
          space: 44,
          grid: { show: false },
          values: (_plot, ticks, _axis, _space, step) =>
            ticks.map((tick) => clock(tick, step < 60)),
        },
        { ...axis, size: 60, incrs: steps, values: (_plot, ticks) => ticks.map(format) },
      ],
      series: [
        { label: "At", value: legend((time) => clock(time, true)) },
        ...lines.map(([, label, name]) => ({
          label,
          width: 2,
          stroke: colour(name),
          fill: colour(name, "1c"),
          points: { show: (plot) => plot.data[0].length === 1 },
          value: legend(format),
        })),
      ],
    },
    [[], ...lines.map(() => [])],
    box,
  );
  new ResizeObserver(() => plot.setSize({ width: box.clientWidth, height: HEIGHT })).observe(box);
  return plot;
}

const plots = new Map();

export function drawCharts(parent, { from, to, points }, forwards) {
  for (const chart of CHARTS.filter(({ needsForwarding }) => forwards || !needsForwarding)) {
    if (!plots.has(chart)) plots.set(chart, create(chart, parent));
    const plot = plots.get(chart), times = points.map(({ time }) => time / 1000);
    plot.batch(() => {
      plot.setData([times, ...chart.lines.map(([key]) => points.map((point) => point[key]))]);
      plot.setScale("x", { min: from / 1000, max: to / 1000 });
    });
  }
}
