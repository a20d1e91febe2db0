// The panel beside OHIF: choose a model, click, and read the answers.

import { Card, ask, download } from "./cards.js";
import { button, element, line } from "./elements.js";
import { drawOverlays, onClick, openImage } from "./viewports.js";

const RADIOGRAPHS = ["CR", "DX", "DR", "XR", "RG"];
// OHIF has no event for all that can change the open image.
const WATCH_MS = 250;

const setup = await (await ask("setup")).json();
const chosen = () => setup.models.find((model) => model.name === choice.value);
const choice = element("select", { ariaLabel: "Model", onchange: explain }, ...setup.models.map(({ name }) => element("option", {}, name)));
const listens = element("input", { type: "checkbox", checked: true, onchange: explain });
const listening = element("label", { className: "cb-check" }, listens, " A click in the image asks the model");
const help = line("cb-help", "");
const status = line("cb-refusal", "");
const askButton = button("Draft for the open image", () => openImage() && start(openImage(), null));
const shelf = element("div");
const manifestButton = button("Download manifest", async () => {
  try {
    await download(await ask(`manifest?model=${encodeURIComponent(choice.value)}`), `${choice.value}.csv`);
    status.textContent = "";
  } catch (error) {
    status.textContent = error.message;
  }
});
const panel = element(
  "aside",
  { id: "cb-panel" },
  element("h2", {}, "Clinical bundles ", element("small", {}, "research use only")),
  element("label", { className: "cb-field" }, element("span", {}, "Model"), choice),
  help,
  listening,
  element("div", { className: "cb-buttons" }, askButton, manifestButton),
  status,
  shelf,
);
// OHIF's shortcuts would take the keys that are typed here.
for (const kind of ["keydown", "keypress", "keyup"]) panel.addEventListener(kind, (event) => event.stopPropagation());
document.body.append(panel);

// A visit lasts while one patient is open, so that no card stays beside another patient's images.
let visit = null;

function newVisit(address) {
  const cards = new Set();
  shelf.replaceChildren();
  status.textContent = "";
  const removed = (card) => {
    cards.delete(card);
    card.element.remove();
    draw();
  };
  const answered = (card) => {
    const isSame = (other) => card.state && other.model === card.model && other.state?.id === card.state.id;
    for (const other of [...cards].filter((other) => other !== card && !card.model.history && isSame(other))) removed(other);
    draw();
  };
  return { address, setup, cards, removed, answered, count: 0, studies: new Set(), series: null };
}

function add(click) {
  const card = new Card(visit, click, ++visit.count);
  visit.cards.add(card);
  shelf.prepend(card.element);
  return card;
}

function start({ study, series, instance }, point) {
  for (const card of visit.cards) card.element.open = false;
  add({ model: choice.value, study, series, instance, point, inputs: {} }).answer();
  draw();
}

function draw() {
  drawOverlays(() => [...visit.cards]);
}

function explain() {
  const model = chosen();
  const isOpen = Boolean(visit?.series);
  const action = model.pointed ? "Scroll to a finding and click its middle." : "Open the image and press the button.";
  help.textContent = `${model.task}. ${isOpen ? action : "Choose a study in the list, then press Basic Viewer."}`;
  askButton.hidden = model.pointed || !isOpen;
  listening.hidden = !model.pointed || !isOpen;
}

function fits(model, modality) {
  return model.modality === modality || [model.modality, modality].every((each) => RADIOGRAPHS.includes(each));
}

async function recall(study) {
  const own = visit;
  own.studies.add(study);
  try {
    const marks = await (await ask(`marks?study=${encodeURIComponent(study)}`)).json();
    const isShown = (mark) => [...own.cards].some((card) => card.click.model === mark.click.model && card.state?.id === mark.id);
    for (const mark of own === visit ? marks.filter((mark) => !isShown(mark)) : []) {
      const card = add({ ...mark.click, inputs: {} });
      card.remember(mark);
      shelf.append(card.element);
    }
    draw();
  } catch (error) {
    status.textContent = error.message;
  }
}

function watch() {
  const address = new URLSearchParams(location.search).get("StudyInstanceUIDs");
  const isNew = visit?.address !== address;
  if (isNew) visit = newVisit(address);
  // For a moment after a change, OHIF still holds the last patient's viewport.
  const image = address && !isNew ? openImage() : null;
  if (image && !visit.studies.has(image.study) && (visit.studies.size || address.includes(image.study))) recall(image.study);
  if (isNew || (image?.series ?? null) !== visit.series) {
    visit.series = image?.series ?? null;
    const fitting = setup.models.filter((model) => image && fits(model, image.modality));
    if (fitting.length && !fitting.includes(chosen())) choice.value = (fitting.find((model) => !model.history) ?? fitting[0]).name;
    explain();
    draw();
  }
  panel.dataset.series = visit.series ?? "";
}

choice.value = (setup.models.find((model) => !model.history) ?? setup.models[0]).name;
onClick((image, point) => listens.checked && chosen().pointed && start(image, point));
watch();
setInterval(watch, WATCH_MS);
