// Draws the report. Text from it only ever becomes text nodes, never markup.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const LISTED_CONNECTIONS = 300;
const byId = (id) => document.getElementById(id);
const counted = (count, what) => `${count.toLocaleString("en")} ${what}${count === 1 ? "" : "s"}`;
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function replace(id, ...children) {
  byId(id).replaceChildren();
  fill(byId(id), {}, children);
}

const endName = (end) => end.qpn === null ? end.ip : `${end.ip} qp 0x${end.qpn.toString(16)}`;
const connectionName = ({ id, type, ends, paired_by: paired }) =>
  `${id}. ${type} ${endName(ends[0])} ${paired ? "↔" : "→"} ${endName(ends[1])}`;

// A frame's name is "7", or "7.3" for the third packet of a long datagram.
const frameName = ({ frame, segment }) => segment ? `${frame}.${segment}` : String(frame);
function compareFrames(...names) {
  const [[a, inA = 0], [b, inB = 0]] = names.map((name) => name.split("."));
  return a - b || inA - inB;
}

function frameLink(connection, packet) {
  const frame = frameName(packet);
  const text = `frame ${frame}`;
  return connection === null ? text : html("a", { href: `#c${connection}-f${frame}` }, text);
}

function showFinding(finding) {
  const { connection, request, causes } = finding;
  return html("div", { class: "finding" },
    html("p", {}, frameLink(connection, finding), " ", html("span", { class: "reason" }, finding.reason)),
    html("p", {}, finding.message),
    request && html("p", {}, "The request is ", frameLink(connection, request), `: ${request.packet}.`),
    causes && html("p", {}, causes.length === 1 ? "Cause:" : "Causes still possible:"),
    causes && html("ul", {}, causes.map((cause) => html("li", { title: cause.reason }, cause.message))),
    finding.remark && html("p", { class: "faint" }, finding.remark),
    finding.fix && html("p", {}, `Fix: ${finding.fix}`));
}

let shown = null;

function listConnections() {
  const wanted = byId("filter").value.toLowerCase();
  const matches = report.connections.filter((connection) =>
    `${connectionName(connection)} ${Object.keys(connection.finding_counts)}`.toLowerCase().includes(wanted));
  const hidden = matches.length - LISTED_CONNECTIONS;
  replace("connections",
    matches.slice(0, LISTED_CONNECTIONS).map((connection) => {
      const count = sum(connection.finding_counts);
      return html("a", { href: `#c${connection.id}`, class: connection === shown ? "chosen" : "" },
        count > 0 && html("span", { class: "count" }, String(count)), connectionName(connection));
    }),
    hidden > 0 && html("p", { class: "faint" }, `${hidden} more: use the filter.`));
}

function range(values) {
  const low = Math.min(...values);
  return [low, Math.max(...values) - low];
}

// A point is [time, PSN without wrapping, frame].
function plot(connection, end) {
  const points = [...end.sent, ...end.resent, ...end.answered];
  if (points.length === 0) return null;
  const [width, height, left, right, top, bottom] = [480, 170, 66, 34, 8, 22];
  const [start, duration] = range(points.map(([time]) => time));
  const [lowest, span] = range(points.map(([, psn]) => psn));
  const x = (time) => left + (width - left - right) * (duration ? (time - start) / duration : 0.5);
  const y = (psn) => height - bottom - (height - top - bottom) * (span ? (psn - lowest) / span : 0.5);
  const wrapped = (psn) => String((psn % 2 ** 24 + 2 ** 24) % 2 ** 24);
  const digits = duration ? Math.min(9, Math.max(0, 2 - Math.floor(Math.log10(duration)))) : 6;

  const grid = [0, 1 / 3, 2 / 3, 1].flatMap((share) => {
    const [psn, time] = [Math.round(lowest + share * span), start + share * duration];
    return [
      svg("line", { x1: left, x2: width - right, y1: y(psn), y2: y(psn) }),
      svg("text", { x: left - 8, y: y(psn) + 4, "text-anchor": "end" }, wrapped(psn)),
      svg("text", { x: x(time), y: height - 4, "text-anchor": "middle" }, `${time.toFixed(digits)} s`)];
  });
  const radius = points.length > 300 ? 1.2 : 2.5;
  const marks = ["answered", "sent", "resent"].map((kind) =>
    svg("g", { class: kind }, end[kind].map(([time, psn, frame]) =>
      svg("a", { href: `#c${connection.id}-f${frame}`, class: kind },
        svg("title", {}, `frame ${frame}: PSN ${wrapped(psn)} ${kind}`),
        kind === "resent"
          ? svg("path", { d: `M${x(time) - 3} ${y(psn) - 3}l6 6m0 -6l-6 6` })
          : svg("circle", { cx: x(time), cy: y(psn), r: radius })))));
  return html("figure", {},
    html("figcaption", {}, `PSNs from ${end.ip}${end.sampled ? " (a sample)" : ""}`,
      html("span", { class: "key sent" }, "● sent"),
      html("span", { class: "key resent" }, "✕ sent again"),
      html("span", { class: "key answered" }, "○ answered")),
    svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "PSN against time" }, grid, marks));
}

function ladder(connection) {
  const reasons = new Map();
  for (const finding of report.findings) {
    const frame = frameName(finding);
    if (finding.connection === connection.id) reasons.set(frame, [...reasons.get(frame) ?? [], finding.reason]);
  }
  const events = connection.ends
    .flatMap((end, side) => end.events.map(([frame, ordinal, time, kind, resent, label]) =>
      ({ side, frame, ordinal, time, kind, resent, label })))
    .sort((a, b) => compareFrames(a.frame, b.frame));

  const rows = [html("div", { class: "row heading" }, html("span", {}, "frame"), html("span", {}, "seconds"),
    html("div", {}, connection.ends.map((end) => html("span", {}, endName(end)))))];
  const latest = [0, 0];
  const skipTo = (side, ordinal) => {
    const missing = ordinal - latest[side] - 1;
    latest[side] = ordinal;
    if (missing <= 0) return;
    rows.push(html("div", { class: "row" }, html("span", {}), html("span", {}), html("div", { class: "lane skip" },
      `${counted(missing, "frame")} from ${endName(connection.ends[side])} not drawn`)));
  };
  for (const { side, frame, ordinal, time, kind, resent, label } of events) {
    skipTo(side, ordinal);
    const found = reasons.get(frame);
    const style = resent ? "resent" : found ? "faulty" : "";
    rows.push(html("div", { class: "row", id: `f${frame}`, "data-frame": frame },
      html("span", {}, frame), html("span", {}, time.toFixed(6)),
      html("div", { class: `lane ${kind} ${style}` },
        html("div", { class: `arrow from${side}` }, resent ? `${label} (again)` : label)),
      found && html("span", { class: "reason" }, found.join(", "))));
  }
  connection.ends.forEach((end, side) => skipTo(side, end.frames + 1));
  return rows;
}

function showConnection(connection) {
  shown = connection;
  const facts = [connection.port !== null && `port ${connection.port}`, connection.mtu && `MTU ${connection.mtu}`,
    connection.state].filter(Boolean).map((fact) => `, ${fact}`).join("");
  replace("overview",
    html("h2", {}, connectionName(connection) + facts),
    connection.ends.map((end) => end.frames > 0 && html("p", { class: "faint" }, `From ${end.ip}: ${end.summary}`)),
    html("div", { class: "plots" }, connection.ends.map((end) => plot(connection, end))));
  replace("ladder", ladder(connection));
  byId("ladder").scrollTop = 0;
  listConnections();
}

// The address is #c2 for a connection, or #c2-f17 for a frame of it.
function follow() {
  const [, id, frame] = /^#c(\d+)(?:-f([\d.]+))?$/.exec(location.hash) ?? [];
  const troubled = report.findings.find((finding) => finding.connection !== null);
  const connection = report.connections[(id ?? troubled?.connection ?? 1) - 1];
  if (!connection) return;
  if (connection !== shown) showConnection(connection);
  byId("ladder").querySelector(".chosen")?.classList.remove("chosen");
  if (!frame) return;
  // A point of the plot may be a frame that the ladder leaves out.
  const rows = [...byId("ladder").querySelectorAll("[data-frame]")];
  const row = rows.find((candidate) => compareFrames(candidate.dataset.frame, frame) >= 0);
  if (row?.dataset.frame === frame) row.classList.add("chosen");
  row?.scrollIntoView({ block: "center" });
}

function start() {
  const total = sum(report.finding_counts);
  document.title = `${report.file} - uroce explain`;
  replace("file", report.file);
  replace("totals", `${counted(report.frames, "frame")} in ${report.duration.toFixed(6)} s, ` +
    `${report.roce_frames.toLocaleString("en")} of RoCEv2, ` +
    (report.split_frames ? `${counted(report.split_frames, "long datagram")} split into ` +
      `${counted(report.split_packets, "packet")}, ` : "") +
    `${counted(report.connections.length, "connection")}, ${counted(total, "finding")}`);
  replace("warnings", report.warnings.map((warning) => html("p", { class: "warning" }, warning)));
  const tally = Object.entries(report.finding_counts).map(([reason, count]) => `${count} ${reason}`).join(", ");
  replace("findings",
    html("p", { class: "faint" }, total === 0 ? "None." : `${tally}.`,
      report.findings.length < total && ` ${report.findings.length} are shown; --limit shows more.`),
    report.findings.map(showFinding));
  replace("notes", report.notes.length > 0 && html("h2", {}, "What this capture cannot tell"),
    html("ul", {}, report.notes.map((note) => html("li", {}, note))));
  byId("filter").addEventListener("input", listConnections);
  window.addEventListener("hashchange", follow);
  follow();
}

start();
