// OHIF's viewports: which image is open, where the user has clicked, and our outlines on top.

const SVG = "http://www.w3.org/2000/svg";
const UIDS = /studies\/([^/]+)\/series\/([^/]+)\/instances\/([^/]+)/;
// A press that moves further than this is a drag, which belongs to OHIF.
const CLICK_PIXELS = 4;
// With any other tool, a click draws or measures.
const LOOKING_TOOLS = ["WindowLevel", "Pan", "Zoom", "StackScroll"];

const minus = (a, b) => a.map((value, at) => value - b[at]);
const dot = (a, b) => a.reduce((sum, value, at) => sum + value * b[at], 0);

function viewports() {
  return (window.cornerstone?.getEnabledElements() ?? []).map((each) => each.viewport);
}

function activeViewport() {
  const id = window.services?.viewportGridService.getActiveViewportId();
  return viewports().find((viewport) => viewport.id === id);
}

/** The UIDs and the modality of a viewport's image, or null while it has none. */
function imageOf(viewport) {
  let id;
  try {
    id = viewport.getCurrentImageId() ?? viewport.getImageIds()[0];
  } catch {
    return null; // A volume that is still loading throws.
  }
  const [, study, series, instance] = id?.match(UIDS) ?? [];
  const modality = study && window.cornerstone.metaData.get("generalSeriesModule", id)?.modality;
  return study ? { study, series, instance, modality } : null;
}

export function openImage() {
  const viewport = activeViewport();
  return viewport ? imageOf(viewport) : null;
}

/** Calls `clicked(image, point)` with LPS millimetres. A click that only activates a viewport does not count. */
export function onClick(clicked) {
  let press = null;
  const pressed = (event) => {
    const viewport = activeViewport();
    const plain = event.button === 0 && !event.ctrlKey && !event.shiftKey && !event.altKey && !event.metaKey;
    const tool = viewport && window.services.toolGroupService.getActiveToolForViewport(viewport.id);
    const counts = plain && viewport?.element.contains(event.target) && (!tool || LOOKING_TOOLS.includes(tool));
    press = counts ? { viewport, x: event.clientX, y: event.clientY } : null;
  };
  let last = {}; // The second half of a double click asks nothing.
  const released = (event) => {
    if (!press || Math.hypot(event.clientX - press.x, event.clientY - press.y) > CLICK_PIXELS) return;
    const { viewport, x, y } = press;
    const isSecond = event.timeStamp - last.time < 400 && Math.hypot(x - last.x, y - last.y) <= CLICK_PIXELS;
    [press, last] = [null, { x, y, time: event.timeStamp }];
    const box = viewport.canvas.getBoundingClientRect();
    const image = imageOf(viewport);
    if (image && !isSecond) clicked(image, Array.from(viewport.canvasToWorld([x - box.left, y - box.top])));
  };
  window.addEventListener("pointerdown", pressed, true);
  window.addEventListener("pointerup", released, true);
}

/** Scrolls the active viewport to a point, and first opens the point's series in it if it shows another. */
export async function goTo(series, point) {
  const { displaySetService, viewportGridService } = window.services;
  if (openImage()?.series !== series) {
    const [found] = displaySetService.getDisplaySetsForSeries(series);
    if (!found) return;
    const viewportId = viewportGridService.getActiveViewportId();
    viewportGridService.setDisplaySetsForViewport({ viewportId, displaySetInstanceUIDs: [found.displaySetInstanceUID] });
    for (let tries = 0; tries < 100 && openImage()?.series !== series; tries++) {
      await new Promise((done) => setTimeout(done, 100));
    }
  }
  const viewport = activeViewport();
  if (!point || openImage()?.series !== series) return;
  if (viewport.type !== "stack") return void viewport.jumpToWorld(point);
  const normal = viewport.getCamera().viewPlaneNormal;
  const planes = viewport.getImageIds().map((id) => window.cornerstone.metaData.get("imagePlaneModule", id));
  const apart = planes.map((plane) => Math.abs(dot(minus(point, plane.imagePositionPatient), normal)));
  window.cornerstone.utilities.jumpToSlice(viewport.element, { imageIndex: apart.indexOf(Math.min(...apart)) });
}

/** Draws findings `{number, series, center, contours}` now and after each rendering. `findings` gives them. */
export function drawOverlays(findings) {
  for (const viewport of viewports()) {
    let layer = viewport.element.querySelector(".cb-overlay");
    if (!layer) {
      layer = document.createElementNS(SVG, "svg");
      layer.classList.add("cb-overlay");
      viewport.canvas.after(layer);
    }
    // OHIF keeps an element when it gives it a new viewport.
    if (!viewport.element.dataset.cbListens) {
      viewport.element.dataset.cbListens = "yes";
      viewport.element.addEventListener(window.cornerstone.Enums.Events.IMAGE_RENDERED, () => drawOverlays(findings));
    }
    const series = imageOf(viewport)?.series;
    const shown = findings().filter((each) => each.center && each.series === series);
    layer.replaceChildren(...shown.flatMap((each) => shapes(viewport, each)));
  }
}

function shapes(viewport, { number, center, contours }) {
  const { focalPoint, viewPlaneNormal } = viewport.getCamera();
  if (!focalPoint) return [];
  const apart = (point) => Math.abs(dot(minus(point, focalPoint), viewPlaneNormal));
  const reach = Math.max(0.3, (viewport.getImageData()?.spacing[2] ?? 1) / 2 + 0.01);
  const lines = contours.filter((line) => line.every((point) => apart(point) < Math.min(reach, 0.3)));
  if (!lines.length && apart(center) > reach) return [];
  const points = lines.map((line) => line.map((point) => viewport.worldToCanvas(point)));
  const [x, y] = viewport.worldToCanvas(center);
  const drawn = points.length
    ? points.map((line) => shape("polygon", { points: line.join(" ") }))
    : [shape("circle", { cx: x, cy: y, r: 9 })];
  const right = Math.max(x + 9, ...points.flat().map((point) => point[0]));
  const label = shape("text", { x: right + 5, y: y + 5 });
  label.textContent = number;
  return [...drawn, label];
}

function shape(kind, attributes) {
  const made = document.createElementNS(SVG, kind);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}
