// One card for each click: the model's answer, the user's labels, and what can be done with both.

import { button, element, field, growthParts, line, valueTables } from "./elements.js";
import { goTo } from "./viewports.js";

/** Gives the server's response, or throws an Error with its reason. */
export async function ask(path, click) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(click) };
  const response = await fetch(`/viewer/${path}`, click ? post : {}).catch(() => {
    throw new Error("The server does not answer. Is it still running?");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `The server failed with status ${response.status}.`);
}

export async function download(response, name) {
  const link = element("a", { href: URL.createObjectURL(await response.blob()), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

const reason = (error) => error.message.replace(/^row \d+: (\/\S+: )?/, "");

export class Card {
  /** `list` has `setup` from the server, and is told when the card is `answered` or `removed`. */
  constructor(list, click, number) {
    Object.assign(this, { list, click, number, series: click.series, center: click.point, contours: [] });
    this.model = list.setup.models.find((model) => model.name === click.model);
    this.heading = element("summary", { onclick: (event) => this.toggle(event) });
    this.body = element("div");
    this.element = element("details", { className: "cb-card" }, this.heading, this.body);
    this.element.dataset.model = click.model;
    this.entitle("");
  }

  entitle(text) {
    const number = this.number && element("b", {}, this.number);
    this.heading.replaceChildren(...[number, ` ${this.model.name}`, element("small", {}, text)].filter(Boolean));
  }

  /** A known case from an earlier visit is asked about only when it is opened. */
  remember(state) {
    this.state = state;
    const labels = Object.entries(state.labels).filter(([, value]) => value);
    this.entitle(labels.map(([name, value]) => `${name} ${value}`).join(", ").slice(0, 40) || (state.known ? "marked, no label" : ""));
  }

  async toggle(event) {
    event.preventDefault();
    this.element.open = !this.element.open;
    if (!this.element.open) return;
    await goTo(this.click.series, this.center);
    if (!this.body.hasChildNodes()) this.answer();
  }

  async answer() {
    this.element.open = true;
    this.element.dataset.state = "waiting";
    this.body.replaceChildren(line("cb-quiet", "Asking the model …"));
    let found;
    try {
      found = await (await ask("answer", this.click)).json();
    } catch (error) {
      return this.refuse(error);
    }
    Object.assign(this, { center: found.center, contours: found.contours });
    this.remember(found);
    const [growth, others] = [element("div"), element("div")];
    this.body.replaceChildren(
      line("cb-notice", `Research use only. Trained on: ${this.model.trained_on}.`),
      ...valueTables(found.values, found.used, this.model.labels),
      ...found.notes.map((text) => line("cb-note", text)),
      ...this.inputFields(found.inputs),
      growth,
      ...this.labelFields(found),
      others,
    );
    this.element.dataset.state = "answered";
    this.list.answered(this);
    if (this.model.outlines) await this.follow(growth, others);
    this.element.dataset.followed = "yes";
  }

  refuse(error) {
    this.entitle("no answer");
    const known = this.state ? this.labelFields(this.state) : [];
    this.body.replaceChildren(line("cb-refusal", reason(error)), ...this.inputFields(this.click.inputs), ...known);
    if (!this.state) this.center = null;
    this.element.dataset.state = "refused";
    this.list.answered(this);
  }

  /** The growth over the patient's earlier scans, and then the answer of each model that reads a history. */
  async follow(place, others) {
    const heading = element("h3", {}, "Growth");
    place.replaceChildren(heading, line("cb-quiet", "Looking in the earlier scans …"));
    try {
      const { scans, notes } = await (await ask("growth", this.click)).json();
      const parts = scans.length ? growthParts(scans) : [line("cb-quiet", "No earlier scan of this patient was found.")];
      place.replaceChildren(heading, ...parts, ...notes.map((text) => line("cb-note", text)));
      for (const model of this.list.setup.models.filter((model) => model.history && scans.length)) {
        const list = { setup: this.list.setup, answered() {}, removed: (card) => card.element.remove() };
        const card = new Card(list, { ...this.click, model: model.name, inputs: {} });
        others.append(card.element);
        await card.answer();
      }
    } catch (error) {
      place.replaceChildren(heading, line("cb-refusal", reason(error)));
    }
  }

  inputFields(values) {
    if (!this.model.inputs.length) return [];
    const typed = Object.fromEntries(this.model.inputs.map((name) => [name, values[name] ?? ""]));
    const again = button("Ask again", () => {
      this.click.inputs = typed;
      this.answer();
    });
    return [...this.model.inputs.map((name) => field(name, typed)), again];
  }

  labelFields(state) {
    const labels = { ...state.labels };
    const patient = { patient_id: state.patient_id };
    const status = element("p", { className: "cb-status", role: "status" });
    const act = (text, action) =>
      button(text, async (event) => {
        event.target.disabled = true;
        Object.assign(status, { className: "cb-status", textContent: "" });
        try {
          status.textContent = (await action()) ?? "";
        } catch (error) {
          Object.assign(status, { className: "cb-refusal", textContent: reason(error) });
        }
        event.target.disabled = false;
      });
    const save = act("Save label", async () => {
      const inputs = { ...this.click.inputs, ...(state.patient_id ? {} : patient) };
      this.remember(await (await ask("save", { ...this.click, inputs, labels })).json());
      remove.hidden = false;
      return "Saved.";
    });
    const remove = act("Remove", async () => {
      const what = this.model.history ? "this patient's saved points and label" : "this mark's saved labels";
      if ((this.model.history || Object.values(this.state.labels).some(Boolean)) && !confirm(`Delete ${what}?`)) return;
      await ask("remove", this.click);
      this.list.removed(this);
    });
    remove.hidden = !state.removable;
    const store = act(this.list.setup.pacs ? "Send to PACS" : "Store as DICOM", async () => {
      const stored = await (await ask("store", this.click)).json();
      return `Stored the ${stored.join(" and the ")}. Reload the page to see the new series.`;
    });
    const zip = act("Download DICOM", async () => download(await ask("download", this.click), `${this.model.name}.zip`));
    const [main, ...others] = Object.entries(this.model.labels).map(([name, choices]) => field(name, labels, choices));
    const folded = others.length > 2 ? [element("details", {}, element("summary", {}, "More labels"), ...others)] : others;
    const draft = state.values?.report;
    const copy = button("Start from the draft", () => {
      const input = main.querySelector("textarea");
      labels[input.name] = input.value = draft;
    });
    return [
      element("h3", {}, "Your label"),
      ...(draft && main?.querySelector("textarea") ? [copy] : []),
      ...(state.patient_id ? [] : [field("patient_id", patient)]),
      ...[main, ...folded].filter(Boolean),
      element("div", { className: "cb-buttons" }, save, remove, store, zip),
      status,
    ];
  }
}
