import { el } from "./dom.js";
import { entryHref, hrefOf, type Place } from "./route.js";

/** A whole number, also as the page writes one in any locale: #1,234. */
const wholeNumber = "\\s*#?(\\d+|\\d{1,3}([\\s,.'’]\\d{2,3})*[\\s,.'’]\\d{3})\\s*";

/** Returns the form that goes to an entry of a stream. */
export function goToForm(id: string, place?: Place): HTMLElement {
  const options = { sequence: "Sequence", height: "Block", time: "Date" };
  const by = el("select", { "aria-label": "Go to" }, ...Object.entries(options).map(([value, name]) => el("option", { value }, name)));
  const number = el("input", { required: "", inputmode: "numeric", pattern: wholeNumber, placeholder: "Go to…", title: "A whole number", "aria-label": "Number", autocomplete: "off" });
  const date = el("input", { required: "", type: "date", min: "1970-01-02", max: "2261-12-31", "aria-label": "Day" });
  const time = el("input", { type: "time", step: "1", "aria-label": "Time of day, in your zone" });
  const form = el("form", { class: "tools goto" }, by, number, date, time, el("button", {}, "Show"));

  const showInputs = () => {
    for (const input of [number, date, time]) input.hidden = input.disabled = (input === number) === (by.value === "time");
  };
  by.value = place?.by ?? "sequence";
  showInputs();
  by.addEventListener("change", showInputs);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const value = by.value === "time" ? new Date(`${date.value}T${time.value || "00:00"}`).toISOString() : number.value.replace(/\D/g, "");
    location.hash = hrefOf(id, { by: by.value as Place["by"], value });
  });
  return form;
}

/** The links to a stream's ends, and to the neighbours of the entry that is shown. */
export class Steps {
  private readonly links = { First: el("a"), Older: el("a"), Newer: el("a"), Newest: el("a") };
  readonly element = el("div", { class: "steps", role: "group", "aria-label": "Other entries" }, ...Object.values(this.links));

  constructor(
    private readonly stream: string,
    private readonly atNewest: boolean,
  ) {
    for (const [name, link] of Object.entries(this.links)) link.text = name;
  }

  show(shown: bigint | undefined, newest = 0n): void {
    const hrefTo = (sequence: bigint) => (sequence >= 1n && sequence <= newest && sequence !== shown ? entryHref({ stream: this.stream, sequence }) : "");
    const { First, Older, Newer, Newest } = this.links;
    setLink(First, hrefTo(1n));
    setLink(Older, shown ? hrefTo(shown - 1n) : "");
    setLink(Newer, shown ? hrefTo(shown + 1n) : "");
    setLink(Newest, this.atNewest ? "" : hrefOf(this.stream));
  }
}

function setLink(link: HTMLAnchorElement, href: string): void {
  if (href) link.href = href;
  else link.removeAttribute("href");
}
