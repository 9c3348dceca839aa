// The lists, the ladder and the chosen frame.
const LISTED_CONNECTIONS = 300;
const connectionsById = new Map(report.connections.map((connection) => [connection.id, connection]));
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
    html("p", {}, frameLink(connection, finding), " ", html("span", { class: "reason" }, finding.reason),
      connection === null && ` from ${finding.source}`),
    html("p", {}, finding.message),
    request && html("p", {}, "The request is ", frameLink(connection, request), `: ${request.packet}.`),
    causes && html("p", {}, causes.length === 1 ? "Cause:" : "Causes still possible:"),
    causes && html("ul", {}, causes.map((cause) => html("li", { title: cause.reason }, cause.message))),
    finding.remark && html("p", { class: "faint" }, finding.remark),
    finding.rule && html("p", { class: "faint" }, `Rule: ${finding.rule_text} [${finding.rule}]`),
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
    hidden > 0 && html("p", { class: "faint" }, `${hidden} more: use the filter.`),
    report.connection_count > report.connections.length && html("p", { class: "faint" },
      `${counted(report.connection_count - report.connections.length, "later connection")} not on this page.`));
}

const eventsOf = (connection) => connection.ends
  .flatMap((end, side) => end.events.map(([frame, ordinal, time, kind, resent, label, flags, headers]) =>
    ({ side, frame, ordinal, time, kind, resent, label, flags, headers })))
  .sort((a, b) => a.time - b.time || compareFrames(a.frame, b.frame));

function ladder(connection) {
  const reasons = new Map();
  for (const finding of report.findings) {
    const frame = frameName(finding);
    if (finding.connection === connection.id) reasons.set(frame, [...reasons.get(frame) ?? [], finding.reason]);
  }
  const rows = [html("div", { class: "row heading" }, html("span", {}, "frame"), html("span", {}, "seconds"),
    html("div", {}, connection.ends.map((end) => html("span", {}, endName(end)))))];
  const latest = [0, 0];
  const skipTo = (side, ordinal) => {
    const missing = ordinal - latest[side] - 1;
    latest[side] = Math.max(latest[side], ordinal);
    if (missing <= 0) return;
    rows.push(html("div", { class: "row" }, html("span", {}), html("span", {}), html("div", { class: "lane skip" },
      `${counted(missing, "frame")} from ${endName(connection.ends[side])} not drawn`)));
  };
  for (const { side, frame, ordinal, time, kind, resent, label, flags } of eventsOf(connection)) {
    skipTo(side, ordinal);
    const found = reasons.get(frame);
    const style = resent ? "resent" : found ? "faulty" : "";
    rows.push(html("a", { class: "row", href: `#c${connection.id}-f${frame}`, "data-frame": frame },
      html("span", {}, frame), html("span", {}, time.toFixed(6)),
      html("div", { class: `lane ${kind} ${style}` },
        html("div", { class: `arrow from${side}` }, resent ? `${label} (again)` : label)),
      html("div", {}, html("div", { class: "flags" }, flags),
        found && html("div", { class: "reason" }, found.join(", ")))));
  }
  connection.ends.forEach((end, side) => skipTo(side, end.frames + 1));
  return rows;
}

function showConnection(connection) {
  shown = connection;
  const facts = [connection.port !== null && `port ${connection.port}`, connection.mtu && `MTU ${connection.mtu}`,
    connection.vni && `VNI ${connection.vni}`, connection.state].filter(Boolean).map((fact) => `, ${fact}`).join("");
  replace("overview",
    zoomButtons(), html("h2", {}, connectionName(connection) + facts),
    connection.ends.map((end) => end.frames > 0 && html("p", { class: "faint" }, `From ${endName(end)}: ${end.summary}`)),
    html("div", { id: "plots" }));
  plotConnection(connection);
  replace("ladder", ladder(connection));
  byId("ladder").scrollTop = 0;
  listConnections();
}

// `chosen` is an event of the ladder, or a point of a plot, which has no headers.
function showFrame(chosen) {
  byId("frame").hidden = !chosen;
  if (!chosen) return;
  replace("frame",
    html("div", { class: "title" },
      html("a", { class: "close", href: `#c${shown.id}`, "aria-label": "Close" }, "✕"),
      html("h2", {}, `Frame ${chosen.frame}`),
      html("p", { class: "faint" }, `${chosen.time.toFixed(9)} s`)),
    chosen.headers === undefined
      ? html("p", {}, "The page has only this frame's PSN and time. Wireshark shows it under the same number.")
      : headerTables(chosen));
  byId("frame").querySelector("[data-header=BTH]")?.scrollIntoView();
}

// The address is #c2 for a connection, or #c2-f17 for a frame of it.
function follow() {
  const [, id, frame] = /^#c(\d+)(?:-f([\d.]+))?$/.exec(location.hash) ?? [];
  const troubled = report.findings.find((finding) => finding.connection !== null);
  const connection = connectionsById.get(Number(id ?? troubled?.connection ?? 1));
  if (!connection) return;
  if (connection !== shown) showConnection(connection);
  byId("ladder").querySelector(".chosen")?.classList.remove("chosen");
  // A point of the plot may be a frame that the ladder leaves out.
  const point = connection.ends.flatMap(pointsOf).find((candidate) => candidate[2] === frame);
  const chosen = eventsOf(connection).find((event) => event.frame === frame) ?? (point && { frame, time: point[0] });
  showFrame(chosen);
  markInPlots(chosen ?? null);
  if (!frame) return;
  const rows = [...byId("ladder").querySelectorAll("[data-frame]")];
  const row = rows.find((candidate) => candidate.dataset.frame === frame) ??
    rows.find((candidate) => compareFrames(candidate.dataset.frame, frame) > 0);
  if (row?.dataset.frame === frame) row.classList.add("chosen");
  if (!row?.matches(":hover")) row?.scrollIntoView({ block: "center" });
}

function start() {
  const total = sum(report.finding_counts);
  document.title = `${report.file} - uroce explain`;
  replace("file", report.file);
  replace("totals", `${counted(report.frames, "frame")} in ${report.duration.toFixed(6)} s, ` +
    `${report.kinds_of_frames}, ` +
    (report.split_frames ? `${counted(report.split_frames, "long datagram")} split into ` +
      `${counted(report.split_packets, "packet")}, ` : "") +
    `${counted(report.connection_count, "connection")}, ${counted(total, "finding")}`);
  replace("warnings", [...report.warnings, ...report.not_judged.map(({ message }) => `Not judged: ${message}`)]
    .map((warning) => html("p", { class: "warning" }, warning)));
  const tally = Object.entries(report.finding_counts).map(([reason, count]) => `${count} ${reason}`).join(", ");
  replace("findings",
    html("p", { class: "faint" }, total === 0 ? "None." : `${tally}.`,
      report.findings.length < total && ` ${report.findings.length} are shown; --limit shows more.`),
    report.findings.map(showFinding));
  replace("notes", report.notes.length > 0 && html("h2", {}, "What this capture cannot tell"),
    html("ul", {}, report.notes.map((note) => html("li", {}, note))));
  byId("filter").addEventListener("input", listConnections);
  window.addEventListener("hashchange", follow);
  window.addEventListener("resize", () => shown && drawPlots());
  follow();
}

start();
