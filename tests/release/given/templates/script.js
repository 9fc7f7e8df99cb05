// The page is complete without this. It adds the filter, quicker tips, and links that open a cell.
"use strict";

/**
 * An element lists the values that it shows as tokens "AXIS:VALUE". It goes if it has values of a
 * chosen axis, but not the chosen one.
 * @param {HTMLFormElement} form
 */
function applyFilter(form) {
  const chosen = Array.from(form.querySelectorAll("select"), (select) => select.value).filter(Boolean);
  for (const element of document.querySelectorAll("[data-filter]")) {
    const tokens = ` ${element.getAttribute("data-filter")} `;
    const lacks = chosen.some((token) => tokens.includes(` ${token.split(":")[0]}:`) && !tokens.includes(` ${token} `));
    element.classList.toggle("filtered", lacks);
  }
}

/**
 * @param {SVGGElement} map
 * @param {MouseEvent} event
 * @returns {string}
 */
function squareUnder(map, event) {
  /** @type {string[]} */
  const names = JSON.parse(map.dataset.names ?? "[]");
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM()?.inverse());
  const [to, from] = [point.x, point.y].map((place) => Math.max(0, Math.min(names.length - 1, Math.floor(place))));
  const value = map.dataset.values?.split(" ")[from * names.length + to];
  return `${names[from]} to ${names[to]}: ${value ? `${value} ${map.dataset.unit}` : "not measured"}`;
}

/**
 * @param {MouseEvent} event
 * @returns {string}
 */
function tipFor(event) {
  const mark = event.target;
  if (!(mark instanceof SVGElement)) return "";
  const map = mark.closest(".heat");
  if (map instanceof SVGGElement) return squareUnder(map, event);
  // The browser would show the title as well, a second later.
  const title = mark.querySelector(":scope > title");
  if (title) mark.setAttribute("aria-label", title.textContent ?? "");
  title?.remove();
  return mark instanceof SVGSVGElement ? "" : (mark.getAttribute("aria-label") ?? "");
}

const tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
document.body.append(tip);

/** @param {MouseEvent} event */
function showTip(event) {
  tip.textContent = tipFor(event);
  tip.hidden = !tip.textContent;
  const widest = document.documentElement.clientWidth - tip.offsetWidth - 4;
  const above = event.clientY - tip.offsetHeight - 12;
  tip.style.left = `${Math.max(4, Math.min(widest, event.clientX + 10))}px`;
  tip.style.top = `${above < 0 ? event.clientY + 18 : above}px`;
}

function openLinkedCell() {
  const cell = document.getElementById(location.hash.slice(1));
  if (cell instanceof HTMLDetailsElement) cell.open = true;
}

const filters = document.querySelector("nav form");
if (filters instanceof HTMLFormElement) {
  filters.hidden = false;
  filters.addEventListener("change", () => applyFilter(filters));
}
addEventListener("pointermove", showTip);
addEventListener("pointerdown", showTip);
addEventListener("scroll", () => (tip.hidden = true));
addEventListener("hashchange", openLinkedCell);
openLinkedCell();
