// Text from the report only ever becomes text nodes, never markup.
"use strict";

const report = JSON.parse(document.getElementById("report").textContent);
const byId = (id) => document.getElementById(id);
const counted = (count, what) => `${count.toLocaleString("en")} ${what}${count === 1 ? "" : "s"}`;
const sum = (counts) => Object.values(counts).reduce((a, b) => a + b, 0);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) node.append(child);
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
