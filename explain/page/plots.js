// The plots of one connection. They share a stretch of time, which the user zooms.
const BOX = { height: 140, left: 66, right: 30, top: 10, bottom: 20 };
const NARROWEST = 1e-7;

const plots = { connection: null, chosen: null, whole: [0, 1], view: [0, 1], width: 400 };

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

// A point is [time, PSN without wrapping, frame].
const pointsOf = (end) => [...end.sent, ...end.resent, ...end.answered];
const timesOf = ({ width, bins }) => bins.map(([index]) => (index + 0.5) * width);
const isInView = (time) => time >= plots.view[0] && time <= plots.view[1];
const plotWidth = () => plots.width - BOX.left - BOX.right;
const xOf = (time) => BOX.left + plotWidth() * (time - plots.view[0]) / (plots.view[1] - plots.view[0]);
const yOf = (share) => BOX.height - BOX.bottom - (BOX.height - BOX.top - BOX.bottom) * share;

function timeAt(picture, clientX) {
  const { left, width } = picture.getBoundingClientRect();
  const share = ((clientX - left) * plots.width / width - BOX.left) / plotWidth();
  return plots.view[0] + Math.min(1, Math.max(0, share)) * (plots.view[1] - plots.view[0]);
}

function setView(start, length) {
  const [first, last] = plots.whole;
  length = Math.min(last - first, Math.max(length, NARROWEST));
  start = Math.max(first, Math.min(start, last - length));
  plots.view = [start, start + length];
  drawPlots();
}

// The time `around` stays where it is.
function zoom(factor, around) {
  const [start, end] = plots.view;
  around ??= plots.chosen && isInView(plots.chosen.time) ? plots.chosen.time : (start + end) / 2;
  setView(around - (around - start) * factor, (end - start) * factor);
}

const pan = (share) => setView(plots.view[0] + share * (plots.view[1] - plots.view[0]), plots.view[1] - plots.view[0]);
const showAll = () => setView(plots.whole[0], Infinity);

function startDrag(down) {
  if (down.button !== 0) return;
  down.preventDefault();
  const picture = down.currentTarget;
  const band = picture.appendChild(svg("rect", { class: "band", y: 0, height: BOX.height - BOX.bottom, width: 0 }));
  const stretch = (now) => extent([down, now].map(({ clientX }) => timeAt(picture, clientX)));
  const move = (now) => {
    const [from, to] = stretch(now).map(xOf);
    fill(band, { x: from, width: to - from }, []);
  };
  addEventListener("mousemove", move);
  addEventListener("mouseup", (up) => {
    removeEventListener("mousemove", move);
    band.remove();
    const [from, to] = stretch(up);
    if (Math.abs(up.clientX - down.clientX) > 4) setView(from, to - from);
  }, { once: true });
}

// `levels` are the grid's lines, each a share of the height and its text.
function figure(title, keys, levels, marks) {
  const [start, end] = plots.view;
  const digits = Math.min(9, Math.max(0, 2 - Math.floor(Math.log10(end - start))));
  const time = plots.chosen?.time;
  const wheel = (event) => {
    event.preventDefault();
    zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, timeAt(event.currentTarget, event.clientX));
  };
  return html("figure", {},
    html("figcaption", {}, title, keys.map(([kind, text]) => [" ", html("span", { class: `key ${kind}` }, text)])),
    svg("svg", { viewBox: `0 0 ${plots.width} ${BOX.height}`, role: "img", "aria-label": title,
      wheel, mousedown: startDrag, dblclick: showAll },
      levels.map(([share, text]) => [
        svg("line", { x1: BOX.left, x2: plots.width - BOX.right, y1: yOf(share), y2: yOf(share) }),
        svg("text", { x: BOX.left - 8, y: yOf(share) + 4, "text-anchor": "end" }, text)]),
      [0, 0.5, 1].map((share) => start + share * (end - start)).map((at) =>
        svg("text", { class: "time", x: xOf(at), y: BOX.height - 4, "text-anchor": "middle" }, `${at.toFixed(digits)} s`)),
      plots.chosen && isInView(time) &&
        svg("line", { class: "cursor", x1: xOf(time), x2: xOf(time), y1: 0, y2: BOX.height - BOX.bottom }),
      marks));
}

function psnPlot(end) {
  const visible = (points) => points.filter(([time]) => isInView(time));
  const points = visible(pointsOf(end));
  const [lowest, highest] = extent((points.length ? points : pointsOf(end)).map(([, psn]) => psn));
  const share = (psn) => highest > lowest ? (psn - lowest) / (highest - lowest) : 0.5;
  const wrapped = (psn) => String((psn % 2 ** 24 + 2 ** 24) % 2 ** 24);
  const levels = [...new Set([0, 1, 2, 3].map((third) => Math.round(lowest + third * (highest - lowest) / 3)))];
  const radius = points.length > 300 ? 1.2 : 2.5;
  const marks = ["answered", "sent", "resent"].map((kind) =>
    svg("g", { class: kind }, visible(end[kind]).map(([time, psn, frame]) =>
      svg("a", { href: `#c${plots.connection.id}-f${frame}`, class: kind },
        svg("title", {}, `frame ${frame}: PSN ${wrapped(psn)} ${kind}`),
        kind === "resent"
          ? svg("path", { d: `M${xOf(time) - 3} ${yOf(share(psn)) - 3}l6 6m0 -6l-6 6` })
          : svg("circle", { cx: xOf(time), cy: yOf(share(psn)), r: radius })))));
  const ring = points.filter(([, , frame]) => frame === plots.chosen?.frame).map(([time, psn]) =>
    svg("circle", { class: "ring", cx: xOf(time), cy: yOf(share(psn)), r: 7 }));
  return figure(`PSNs from ${endName(end)}${end.sampled ? " (a sample)" : ""}`,
    [["sent", "● sent"], ["resent", "✕ again"], ["answered", "○ answered"]],
    levels.map((psn) => [share(psn), wrapped(psn)]), [...marks, ...ring]);
}

// Sums in steps that suit the view, as [start, end, sum].
function stepsOf({ width, bins }) {
  const merged = 2 ** Math.max(0, Math.ceil(Math.log2((plots.view[1] - plots.view[0]) / 60 / width)));
  const sums = new Map();
  for (const [index, amount] of bins) {
    const step = Math.floor(index / merged);
    sums.set(step, (sums.get(step) ?? 0) + amount);
  }
  return [...sums].map(([step, amount]) => [step * merged * width, (step + 1) * merged * width, amount])
    .filter(([from, to]) => to > plots.view[0] && from < plots.view[1]);
}

function rateText(bits) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log10(bits || 1) / 3)));
  return `${Number((bits / 1000 ** power).toPrecision(3))} ${["", "k", "M", "G", "T"][power]}b/s`;
}

function throughputPlot({ ends }) {
  const rateOf = ([from, to, bytes]) => 8 * bytes / (to - from);
  const series = ends.map((end) => stepsOf(end.bytes_over_time));
  const peak = Math.max(1, ...series.flat().map(rateOf));
  const bar = ([from, to], y, height, title) => {
    const x = xOf(Math.max(from, plots.view[0]));
    return svg("rect", { x, y, height, width: Math.max(1, xOf(Math.min(to, plots.view[1])) - x) }, svg("title", {}, title));
  };
  // The top fifth is for the signs of congestion.
  const top = (step) => yOf(0.8 * rateOf(step) / peak);
  const rates = series.map((steps, side) => svg("g", { class: `rate side${side}` },
    steps.map((step) => bar(step, top(step), yOf(0) - top(step), rateText(rateOf(step))))));
  const signs = (kind, what, y, histograms) => svg("g", { class: kind },
    histograms.flatMap(stepsOf).map((step) => bar(step, y, 7, counted(step[2], what))));
  return figure("Throughput",
    [...ends.flatMap((end, side) => end.bytes_over_time.bins.length ? [[`side${side}`, `■ from ${ends[0].ip === ends[1].ip ? endName(end) : end.ip}`]] : []),
      ["cnps", "▬ CNPs"], ["pauses", "▬ pauses"]],
    [0, 0.5, 1].map((share) => [0.8 * share, rateText(share * peak)]),
    [...rates, signs("cnps", "CNP", BOX.top, ends.map((end) => end.cnps_over_time)),
      signs("pauses", "pause", BOX.top - 9, [report.pauses_over_time])]);
}

function drawPlots() {
  const asking = plots.connection.ends.filter((end) => pointsOf(end).length > 0);
  const across = Math.min(asking.length + 1, Math.max(1, Math.floor(byId("plots").clientWidth / 260)));
  plots.width = Math.max(240, Math.floor((byId("plots").clientWidth - 16 * (across - 1)) / across));
  byId("plots").style.gridTemplateColumns = `repeat(${across}, minmax(0, 1fr))`;
  replace("plots", asking.map(psnPlot), throughputPlot(plots.connection));
}

function plotConnection(connection) {
  const [first, last] = extent([connection.start, connection.end, ...timesOf(report.pauses_over_time),
    ...connection.ends.flatMap(pointsOf).map(([time]) => time)]);
  const margin = Math.max((last - first) / 50, 1e-6);
  Object.assign(plots, { connection, chosen: null, whole: [first - margin, last + margin] });
  showAll();
}

// `chosen` has a frame and its time, or is null. The view follows it.
function markInPlots(chosen) {
  plots.chosen = chosen;
  const length = plots.view[1] - plots.view[0];
  setView(chosen && !isInView(chosen.time) ? chosen.time - length / 2 : plots.view[0], length);
}

function zoomButtons() {
  const button = (id, text, title, click) => html("button", { id, title, "aria-label": title, click }, text);
  return html("div", { class: "zoom" },
    html("span", { class: "faint" }, "Drag or scroll in a plot to zoom"),
    button("earlier", "◀", "Earlier", () => pan(-0.5)), button("later", "▶", "Later", () => pan(0.5)),
    button("zoom-in", "+", "Zoom in", () => zoom(0.5)), button("zoom-out", "−", "Zoom out", () => zoom(2)),
    button("zoom-all", "All", "Show all", showAll));
}
