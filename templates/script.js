// The page is complete without this. It adds the filter, tips, sorting, saving and copying.
"use strict";

/** @type {(selector: string, root?: ParentNode) => Element[]} */
const all = (selector, root = document) => Array.from(root.querySelectorAll(selector));

/** @type {(text: string, action: (button: HTMLButtonElement) => unknown) => HTMLButtonElement} */
function button(text, action) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: text });
  element.addEventListener("click", () => action(element));
  return element;
}

/** @type {(className: string, ...children: (Node | string)[]) => HTMLElement} */
function box(className, ...children) {
  const element = Object.assign(document.createElement("div"), { className });
  element.append(...children);
  return element;
}

// ---- The filter

const form = document.querySelector("nav form");
const showing = box("status");
showing.setAttribute("role", "status");

/** @type {(element: Element) => boolean} */
const isShown = (element) => !element.closest(".filtered");

/**
 * Hides each container that had such parts and has none left.
 * @type {(containers: string, parts: string) => void}
 */
function hideEmptied(containers, parts) {
  for (const container of all(containers)) {
    const found = all(parts, container);
    if (found.length && !found.some(isShown)) container.classList.add("filtered");
  }
}

// An element lists the values that it shows as tokens "AXIS:VALUE". It goes if it has values of a chosen axis,
// but not the chosen one.
function applyFilter() {
  const selects = Array.from(form?.querySelectorAll("select") ?? []).filter((select) => select.value);
  for (const element of all(".filtered")) element.classList.remove("filtered");
  for (const element of all("[data-filter]")) {
    const tokens = ` ${element.getAttribute("data-filter")} `;
    const lacks = selects.some(({ value }) => tokens.includes(` ${value.split(":")[0]}:`) && !tokens.includes(` ${value} `));
    element.classList.toggle("filtered", lacks);
  }
  for (const head of document.querySelectorAll("th")) {
    if (!head.classList.contains("filtered")) continue;
    for (const row of head.closest("table")?.rows ?? []) row.cells[head.cellIndex]?.classList.add("filtered");
  }
  hideEmptied("figure", "g[data-filter]");
  hideEmptied("details:has(> .scroll)", "tbody tr");
  hideEmptied("details:has(> .scroll)", "th[data-filter]");
  hideEmptied(".panel", "figure, details");
  hideEmptied("main section:not(#method)", ".panel, .cell, li");
  for (const link of all("nav a")) {
    const target = document.getElementById(link.getAttribute("href")?.slice(1) ?? "");
    if (target && !isShown(target)) link.classList.add("filtered");
  }
  const chosen = selects.map((select) => `${select.parentElement?.firstChild?.textContent?.trim()}=${select.selectedOptions[0].text}`);
  const matches = all(".cell, .panel[data-filter]:not([data-filter=''])").some(isShown);
  showing.replaceChildren();
  if (chosen.length) showing.append(`${matches ? "Showing only" : "Nothing matches"} ${chosen.join(", ")}. `, button("Show all", clearFilter));
}

function clearFilter() {
  if (form instanceof HTMLFormElement) form.reset();
  applyFilter();
  form?.querySelector("select")?.focus({ preventScroll: true });
}

// A link leads to its target even if that is closed, or hidden by the filter.
/** @type {(id: string) => void} */
function reveal(id) {
  const target = document.getElementById(id);
  if (target && !isShown(target)) clearFilter();
  if (target instanceof HTMLDetailsElement) target.open = true;
}

// ---- Tips

const tip = Object.assign(box("tip"), { hidden: true });
tip.setAttribute("role", "status");
/** @type {Element | undefined} */
let tipped;

/**
 * The parts of a plot that have a tip. Their titles move into labels, or the browser would show them too.
 * @type {(plot: Element) => Element[]}
 */
function tippedParts(plot) {
  for (const title of all("title", plot)) {
    title.parentElement?.setAttribute("aria-label", title.textContent ?? "");
    title.remove();
  }
  return all("path[aria-label], rect[aria-label]", plot).filter((part) => !part.closest(".filtered, .off"));
}

/** @type {(plot: SVGGraphicsElement, event: MouseEvent) => DOMPoint} */
const pointIn = (plot, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(plot.getScreenCTM()?.inverse());

/**
 * The mark nearest to the pointer. Another shape with a tip, if the pointer is on it, yields only to a close one.
 * @type {(plot: SVGSVGElement, event: MouseEvent) => Element | undefined}
 */
function partNear(plot, event) {
  const [parts, point] = [tippedParts(plot), pointIn(plot, event)];
  let nearest = parts.find((part) => part === event.target && !part.matches(".mark"));
  let least = nearest ? 6 : 24;
  for (const mark of parts.filter((part) => part.matches(".mark"))) {
    const [x, y] = (mark.getAttribute("d") ?? "").slice(1).split(/[ m]/, 2).map(Number);
    const distance = Math.hypot(x - point.x, y - point.y);
    if (distance < least) [nearest, least] = [mark, distance];
  }
  return nearest;
}

/** @type {(map: SVGGElement, event: MouseEvent) => string} */
function squareUnder(map, event) {
  /** @type {string[]} */
  const names = JSON.parse(map.dataset.names ?? "[]");
  const point = pointIn(map, event);
  const [to, from] = [point.x, point.y].map((place) => Math.max(0, Math.min(names.length - 1, Math.floor(place))));
  const value = map.dataset.values?.split(" ")[from * names.length + to];
  return `${names[from]} to ${names[to]}: ${value ? `${value} ${map.dataset.unit}` : "not measured"}`;
}

/** @type {(part: Element | undefined, x: number, y: number, text?: string) => void} */
function showTip(part, x, y, text = part?.getAttribute("aria-label") ?? "") {
  tipped?.classList.remove("near");
  tipped = part;
  part?.classList.add("near");
  tip.textContent = text;
  tip.hidden = !text;
  const widest = document.documentElement.clientWidth - tip.offsetWidth - 4;
  const above = y - tip.offsetHeight - 12;
  tip.style.left = `${Math.max(4, Math.min(widest, x + 10))}px`;
  tip.style.top = `${above < 0 ? y + 18 : above}px`;
}

/** @type {(event: MouseEvent) => void} */
function followPointer(event) {
  const target = event.target instanceof Element ? event.target : undefined;
  const [map, plot] = [target?.closest(".heat"), target?.closest("svg.plot")];
  if (map instanceof SVGGElement) showTip(undefined, event.clientX, event.clientY, squareUnder(map, event));
  else showTip(plot instanceof SVGSVGElement ? partNear(plot, event) : undefined, event.clientX, event.clientY);
}

/** @type {(plot: Element, event: KeyboardEvent) => void} */
function stepThrough(plot, event) {
  const step = ["ArrowLeft", "", "ArrowRight"].indexOf(event.key) - 1;
  if (event.key === "Escape") showTip(undefined, 0, 0);
  if (Math.abs(step) !== 1) return;
  event.preventDefault();
  const parts = tippedParts(plot);
  const place = tipped ? parts.indexOf(tipped) : -1;
  const next = parts.at(place < 0 ? Math.min(step, 0) : (place + step) % parts.length);
  const frame = next?.getBoundingClientRect();
  if (frame) showTip(next, frame.right, frame.top);
}

// ---- Plots

/** @type {(plot: Element, key: Element) => void} */
function offerToHide(plot, key) {
  const toggle = () => {
    const isOff = key.getAttribute("aria-pressed") === "true";
    key.setAttribute("aria-pressed", String(!isOff));
    for (const series of all(`.${key.classList[0]}:not(.key)`, plot)) series.classList.toggle("off", isOff);
  };
  for (const [name, value] of [["role", "button"], ["tabindex", "0"], ["aria-pressed", "true"]]) key.setAttribute(name, value);
  key.addEventListener("click", toggle);
  key.addEventListener("keydown", (event) => {
    if (!(event instanceof KeyboardEvent) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    toggle();
  });
}

/** @type {(name: string, content: Blob) => void} */
function download(name, content) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(content), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/**
 * The headings that a figure stands under, and then its own title.
 * @type {(figure: Element) => string[]}
 */
function titlesOf(figure) {
  const places = [["body", "h1"], ["section", "h2"], [".panel", "h3"], [".cell", "summary b"], ["figure", "figcaption b"]];
  return places.map(([around, title]) => figure.closest(around)?.querySelector(title)?.textContent ?? "").filter(Boolean);
}

/**
 * The plot as it is shown, as a file with its titles, a background and the light colours.
 * @type {(figure: Element, plot: SVGSVGElement) => SVGSVGElement}
 */
function standalone(figure, plot) {
  const copy = /** @type {SVGSVGElement} */ (plot.cloneNode(true));
  /** @type {(element: Element, attributes: object) => Element} */
  const set = (element, attributes) => (Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value)), element);
  /** @type {(name: string, attributes: object, text?: string) => Element} */
  const make = (name, attributes, textContent = "") =>
    Object.assign(set(document.createElementNS(copy.namespaceURI, name), attributes), { textContent });
  for (const hidden of all(".filtered, .off, [aria-pressed=false]", copy)) hidden.remove();
  for (const name of ["data-csv", "tabindex"]) copy.removeAttribute(name);

  /** @type {(text: string) => string[]} */
  const wrapped = (text) => text.match(/\S.{0,53}(?=\s|$)|\S{1,54}/g) ?? [];
  const titles = wrapped(titlesOf(figure).join(" / "));
  const lines = [...titles, ...wrapped(figure.querySelector("figcaption .quiet")?.textContent ?? "")];
  const top = 14 + 16 * lines.length;
  const frame = { x: -10, y: -top, width: plot.viewBox.baseVal.width + 20, height: plot.viewBox.baseVal.height + top + 8 };
  const rules = Array.from(document.styleSheets).flatMap((sheet) => Array.from(sheet.cssRules, (rule) => rule.cssText));
  copy.prepend(
    make("style", {}, rules.filter((rule) => rule.startsWith(".plot")).join("\n")),
    make("rect", { class: "paper", ...frame }),
    ...lines.map((line, index) => make("text", { class: index < titles.length ? "heading" : "", y: 20 - top + 16 * index }, line)),
  );
  set(copy, { width: frame.width, height: frame.height, viewBox: Object.values(frame).join(" "), role: "img" });
  return copy;
}

/** @type {(drawing: SVGSVGElement) => Promise<Blob>} */
async function asPng(drawing) {
  const [image, canvas, scale] = [new Image(), document.createElement("canvas"), 3];
  image.src = `data:image/svg+xml,${encodeURIComponent(new XMLSerializer().serializeToString(drawing))}`;
  await image.decode();
  Object.assign(canvas, { width: scale * image.width, height: scale * image.height });
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((done) => canvas.toBlob((png) => png && done(png)));
}

/** @type {(plot: SVGSVGElement) => string} */
function dataOf(plot) {
  /** @type {(text: string) => string} */
  const field = (text) => `"${text.replace(/^[=+\-@']/, "'$&").replaceAll('"', '""')}"`;
  const map = plot.querySelector(".heat");
  if (!(map instanceof SVGGElement)) {
    return plot.dataset.csv || ["mark", ...tippedParts(plot).map((part) => field(part.getAttribute("aria-label") ?? "")), ""].join("\n");
  }
  /** @type {string[]} */
  const names = JSON.parse(map.dataset.names ?? "[]").map(field);
  const rows = (map.dataset.values ?? "").split(" ").flatMap((value, index) =>
    value ? [[names[Math.floor(index / names.length)], names[index % names.length], value.replaceAll(",", "")].join()] : []);
  return [`from,to,${field(`value (${map.dataset.unit})`)}`, ...rows, ""].join("\n");
}

/** @type {(figure: Element, plot: SVGSVGElement) => void} */
function equipPlot(figure, plot) {
  const name = () => titlesOf(figure).join("-").replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 120);
  const svg = () => new Blob([new XMLSerializer().serializeToString(standalone(figure, plot))], { type: "image/svg+xml" });
  const tools = [
    button("SVG", () => download(`${name()}.svg`, svg())),
    button("PNG", async () => download(`${name()}.png`, await asPng(standalone(figure, plot)))),
    button("CSV", () => download(`${name()}.csv`, new Blob([dataOf(plot)], { type: "text/csv" }))),
  ];
  for (const tool of tools) tool.title = `Save as ${tool.textContent}`;
  figure.prepend(box("tools", ...tools));
  plot.setAttribute("role", "group");
  plot.setAttribute("tabindex", "0");
  plot.addEventListener("keydown", (event) => stepThrough(plot, event));
  for (const key of all(".key", plot)) offerToHide(plot, key);
}

// ---- Tables

/** @type {Record<string, number>} */
const UNITS = { ns: 1e-9, "µs": 1e-6, ms: 1e-3, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, "%": 0.01 };
for (const [prefix, factor] of Object.entries({ k: 1e3, M: 1e6, G: 1e9, T: 1e12 })) UNITS[`${prefix}B/s`] = UNITS[`${prefix}/s`] = factor;

/**
 * What an entry begins with, in base units; a change such as "12% faster" as a slowdown.
 * @type {(text: string) => number | undefined}
 */
function numberIn(text) {
  const [, digits, unit, word] = text.match(/^([-+]?\d[\d,.]*(?:e[-+]?\d+)?) ?([^\s(]*) ?(\w*)/) ?? [];
  const value = Number(digits?.replaceAll(",", "")) * (UNITS[unit] ?? 1);
  const factor = unit === "%" ? 1 + value : value;
  if (!Number.isFinite(value)) return undefined;
  return /faster|better/.test(word) ? 1 / factor : /slower|worse/.test(word) ? factor : value;
}

/**
 * Ascending, then descending. Entries without a number come last in a column of numbers.
 * @type {(head: HTMLTableCellElement) => void}
 */
function sortBy(head) {
  const [table, sign] = [head.closest("table"), head.ariaSort === "ascending" ? -1 : 1];
  if (!table) return;
  for (const other of all("th", table)) other.removeAttribute("aria-sort");
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = Array.from(table.tBodies[0].rows, (row) => {
    const text = row.cells[head.cellIndex].textContent ?? "";
    return { row, text, value: head.matches(".n") ? numberIn(text) : undefined };
  });
  const order = new Intl.Collator("en", { numeric: true });
  rows.sort((a, b) =>
    Number(a.value === undefined) - Number(b.value === undefined) ||
    sign * (a.value === undefined || b.value === undefined ? order.compare(a.text, b.text) : a.value - b.value));
  table.tBodies[0].append(...rows.map(({ row }) => row));
}

// ---- The whole page

/** @type {(source: Element, pressed: HTMLButtonElement) => Promise<void>} */
async function copy(source, pressed) {
  getSelection()?.selectAllChildren(source);
  // A page that came over plain HTTP has no clipboard.
  const copied = await navigator.clipboard?.writeText(source.textContent ?? "").then(() => true, () => false);
  pressed.textContent = copied || document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (pressed.textContent = "Copy"), 2000);
}

/**
 * Returns what closes them again.
 * @type {() => () => void}
 */
function openEverything() {
  const closed = all("details:not([open])");
  for (const details of closed) details.setAttribute("open", "");
  return () => closed.forEach((details) => details.removeAttribute("open"));
}

/** @type {(nav: HTMLElement) => void} */
function equipBar(nav) {
  /** @type {(() => void) | undefined} */
  let close;
  nav.append(button("Open all", (pressed) => {
    close = close ? void close() : openEverything();
    pressed.textContent = close ? "Close again" : "Open all";
  }), showing);
  // The bar's height depends on how it wraps, so it sticks only here, where targets can be kept clear of it.
  new ResizeObserver(() => {
    const sticks = nav.offsetHeight < innerHeight / 5;
    nav.classList.toggle("sticky", sticks);
    document.documentElement.style.scrollPaddingTop = `${(sticks ? nav.offsetHeight : 0) + 8}px`;
  }).observe(nav);
}

document.body.append(tip);
for (const figure of all("figure")) {
  const plot = figure.querySelector("svg.plot");
  if (plot instanceof SVGSVGElement) equipPlot(figure, plot);
}
for (const head of document.querySelectorAll("th")) {
  const isLong = (head.closest("table")?.rows.length ?? 0) > 2;
  if (isLong) head.replaceChildren(button(head.textContent ?? "", () => sortBy(head)));
}
for (const command of all("pre.command")) command.before(box("tools", button("Copy", (pressed) => copy(command, pressed))));
for (const link of all("a[data-file]")) {
  const text = () => document.querySelector(`${link.getAttribute("href")} pre`)?.textContent ?? "";
  link.after(" ", button("Save it", () => download(link.getAttribute("data-file") ?? "", new Blob([text()]))));
}
for (const nav of document.querySelectorAll("nav")) equipBar(nav);
form?.removeAttribute("hidden");
form?.addEventListener("change", applyFilter);

addEventListener("pointermove", followPointer);
addEventListener("pointerdown", followPointer);
addEventListener("scroll", () => showTip(undefined, 0, 0));
addEventListener("focusout", () => showTip(undefined, 0, 0));
addEventListener("click", ({ target }) => reveal(target instanceof HTMLAnchorElement ? target.hash.slice(1) : ""));
addEventListener("hashchange", () => reveal(location.hash.slice(1)));
addEventListener("beforeprint", () => addEventListener("afterprint", openEverything(), { once: true }));
reveal(location.hash.slice(1));
