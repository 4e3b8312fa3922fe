// The plots. `uPlot` is a global, from uplot.js.

const HEIGHT = 170, MIN_SPAN_MS = 10_000;
const DAY_SECONDS = 86_400;
const TIME_STEPS = [[1, [1, 2, 5, 15, 30]], [60, [1, 2, 5, 15, 30]], [3600, [1, 2, 3, 6, 12]], [
  DAY_SECONDS,
  [1, 2, 7, 14, 28],
]].flatMap(([unit, counts]) => counts.map((count) => unit * count));

const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

function bytes(value) {
  const unit = Math.min(4, Math.max(0, Math.floor(Math.log2(value) / 10)));
  return `${+(value / 1024 ** unit).toPrecision(3)} ${["B", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

export function clock(seconds, withSeconds) {
  return new Date(seconds * 1000).toTimeString().slice(0, withSeconds ? 8 : 5);
}

function date(seconds) {
  return new Date(seconds * 1000).toLocaleDateString("en", { month: "short", day: "numeric" });
}

/** Steps of a day or more are named by their dates, and those under a minute show seconds. */
function timeLabels(_plot, ticks, _axis, _space, step) {
  return ticks.map((tick) => step >= DAY_SECONDS ? date(tick) : clock(tick, step < 60));
}

/** From 0, and up to `empty` while there is nothing, or at least to `least`. */
const fromZero = (least, empty = least) => (_plot, _min, max) => [
  0,
  Math.max(least, max * 1.1) || empty,
];

/** Each line is its key in a point, its label and its colour. */
const CHARTS = [{
  title: "Messages per second",
  format: compact.format,
  range: fromZero(0, 1),
  lines: [["inMsgs", "In", "--in"], ["outMsgs", "Out", "--out"]],
}, {
  title: "Bytes per second",
  format: bytes,
  range: fromZero(4),
  steps: Array.from({ length: 44 }, (_, power) => 2 ** power),
  lines: [["inBytes", "In", "--in"], ["outBytes", "Out", "--out"]],
}, {
  title: "Backlog for the hub",
  format: compact.format,
  range: fromZero(4),
  needsForwarding: true,
  lines: [["backlog", "Messages", "--backlog"]],
}];

/** Looked up at each drawing, so that the plots follow a change between light and dark. */
const colour = (name, alpha = "") => () =>
  getComputedStyle(document.body).getPropertyValue(name).trim() + alpha;

function create({ title, format, range, steps, lines }, parent) {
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
  let times = [0, 1];
  const plot = new uPlot(
    {
      title,
      width: box.clientWidth,
      height: HEIGHT,
      padding: [10, 16, 0, 0],
      cursor: { y: false, drag: { x: false }, sync: { key: "time" } },
      // Left to itself, uPlot fits the time to the points, and drops an axis that has none.
      scales: { x: { range: () => times }, y: range ? { range } : {} },
      axes: [
        {
          ...axis,
          size: 26,
          space: 60,
          incrs: TIME_STEPS,
          grid: { show: false },
          values: timeLabels,
        },
        {
          ...axis,
          size: 60,
          incrs: steps,
          values: (_plot, ticks) => ticks.map((tick) => format(tick)),
        },
      ],
      series: [
        { label: "At", value: legend((time) => clock(time, true)) },
        ...lines.map(([, label, name]) => ({
          label,
          width: 2,
          stroke: colour(name),
          fill: range && colour(name, "1c"),
          // So short a line could not be seen.
          points: { show: ({ data: [at] }) => at.at(-1) - at[0] < (times[1] - times[0]) / 50 },
          value: legend(format),
        })),
      ],
    },
    [[], ...lines.map(() => [])],
    box,
  );
  const resizing = new ResizeObserver(() => {
    if (box.clientWidth > 0) plot.setSize({ width: box.clientWidth, height: HEIGHT });
  });
  resizing.observe(box);
  return {
    /** The first column holds the times. All are in milliseconds. */
    draw(from, to, [at, ...values]) {
      times = [from / 1000, to / 1000];
      plot.setData([at.map((time) => time / 1000), ...values]);
      const [start, end] = times.map((time) => `${date(time)} ${clock(time, true)}`);
      Object.assign(box, { role: "img", ariaLabel: `${title}, from ${start} to ${end}` });
    },
    remove() {
      resizing.disconnect();
      plot.destroy();
      box.remove();
    },
  };
}

const traffic = new Map();

export function drawTraffic(parent, { from, to, points }, forwards) {
  for (const chart of CHARTS.filter(({ needsForwarding }) => forwards || !needsForwarding)) {
    if (!traffic.has(chart)) traffic.set(chart, create(chart, parent));
    const keys = ["time", ...chart.lines.map(([key]) => key)];
    traffic.get(chart).draw(from, to, keys.map((key) => points.map((point) => point[key])));
  }
}

const fields = new Map();

/** A plot for each of a subject's numbers, since they seldom share a scale. */
export function drawLines(parent, lines) {
  for (const [title, plot] of fields) {
    if (lines.some((line) => line.title === title)) continue;
    plot.remove();
    fields.delete(title);
  }
  const to = Math.max(...lines.map(({ points }) => points.at(-1)[0]));
  const from = Math.min(to - MIN_SPAN_MS, ...lines.map(({ points }) => points[0][0]));
  const format = (value) => (Math.abs(value) < 1e6 ? precise : compact).format(value);
  for (const { title, points } of lines) {
    const chart = { title, format, lines: [[title, "Value", "--in"]] };
    if (!fields.has(title)) fields.set(title, create(chart, parent));
    fields.get(title).draw(from, to, [0, 1].map((i) => points.map((point) => point[i])));
  }
}
