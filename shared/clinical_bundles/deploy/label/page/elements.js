// The panel's parts. All text goes in as text nodes, so nothing from a DICOM header is ever read as HTML.

const NAMES = { mean_hu: "Mean HU", history: "Clinical history", size_mm: "Lesion size, mm", who: "WHO grade" };

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);
export const line = (className, text) => element("p", { className }, text);

/** A column's name in words: "long_axis_mm" is "Long axis, mm". */
export function title(name) {
  const words = name.replace(/^p_/, "").replace(/_mm3$/, ", mm³").replace(/_mm$/, ", mm").replaceAll("_", " ");
  return NAMES[name] ?? words[0].toUpperCase() + words.slice(1);
}

/** A rating is shown with the top of its scale, which is the last of its label's `choices`. */
function number(name, value, choices) {
  if (/probability|risk|^p_|^weight_/.test(name)) {
    return value > 0.99 ? "over 0.99" : value < 0.01 ? "under 0.01" : value.toFixed(2);
  }
  if (choices) return `${value.toFixed(1)} of ${choices.at(-1)}`;
  return value.toFixed(Number.isInteger(value) || /_mm3$|_hu$/.test(name) ? 0 : 1);
}

function table(entries, labels) {
  const rows = entries.map(([name, value]) => {
    const text = typeof value === "number" ? number(name, value, labels[name]) : String(value).replace(/;(?! )/g, "; ");
    const cell = element("td", {}, text);
    Object.assign(cell.dataset, { name, value });
    return element("tr", { className: text.length > 20 ? "cb-long" : "" }, element("th", {}, title(name)), cell);
  });
  return element("table", {}, ...rows);
}

/** A prediction, with the columns that few users need folded away. */
export function valueTables(values, used, labels) {
  const entries = Object.entries(values).filter(([, value]) => value !== null && value !== "");
  const minor = ([name]) => /^(p_|center_|weight_)/.test(name);
  const details = [table(entries.filter(minor), labels), ...used.map((text) => line("cb-quiet", text))];
  return [
    table(entries.filter((entry) => !minor(entry)), labels),
    element("details", {}, element("summary", {}, `More values, and the images used (${used.length})`), ...details),
  ];
}

/** One line a scan, and a sentence on the change from the first and from the previous one. */
export function growthParts(scans) {
  const rows = scans.map((scan) => {
    const cell = element("td", {}, scan.error || `${scan.volume_mm3.toFixed(0)} mm³`);
    Object.assign(cell.dataset, { name: "growth_volume_mm3", value: scan.volume_mm3 ?? "" });
    return element("tr", { className: scan.error ? "cb-long" : "" }, element("th", {}, scan.date), cell);
  });
  const last = scans.at(-1);
  const since = last.days === last.previous_days ? [""] : ["", "previous_"];
  const changes = since.filter((start) => last[`${start}change`]).map((start) => line("cb-change", change(last, start)));
  const method = line("cb-quiet", "These volumes count each voxel by its density, so they differ a little from the outline's.");
  return [element("table", {}, ...rows), ...changes, method];
}

function change(scan, start) {
  const range = (name, text) => {
    const [value, low, high] = ["", "_ci_low", "_ci_high"].map((end) => text(scan[start + name + end]));
    return `${value} (95% interval ${low} to ${high})`;
  };
  const percent = range("volume_change_percent", (value) => `${value > 0 ? "+" : ""}${value.toFixed(0)}%`);
  const kind = scan[`${start}change`];
  const doubling = kind === "growing" ? ` Doubling time in days: ${range("doubling_days", String)}.` : "";
  return `${title(kind)} over ${scan[`${start}days`]} days: volume ${percent}.${doubling}`;
}

/** A drop-down list if there are `choices`. The user's entries go into `values`. */
export function field(name, values, choices) {
  const value = values[name] ?? "";
  const options = [...new Set(["", ...(choices ?? []), value])].map((text) => element("option", {}, text));
  const input = choices ? element("select", {}, ...options) : element(/findings|history/.test(name) ? "textarea" : "input");
  Object.assign(input, { name, value, oninput: () => (values[name] = input.value) });
  return element("label", { className: "cb-field" }, element("span", {}, name === "patient_id" ? "Patient id" : title(name)), input);
}
