// The page is built only from elements and text nodes, so no string can become markup.
export type Child = Node | string;

export function el<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, attributes: Record<string, string> = {}, ...children: Child[]): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: "svg" | "path", attributes: Record<string, string>, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill<E extends Element>(element: E, attributes: Record<string, string>, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function byId<E extends HTMLElement>(id: string, kind: new () => E): E {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

export function button(label: string, onClick: () => void): HTMLButtonElement {
  const element = el("button", { type: "button" }, label);
  element.addEventListener("click", onClick);
  return element;
}

export function card(title: string, tools: Child[], ...body: Child[]): HTMLElement {
  return el("section", { class: "card", "aria-label": title }, el("header", {}, el("h2", {}, title), ...tools), ...body);
}

/** Leaves unchanged text alone, which keeps a selection and spares a screen reader. */
export function setText(element: Element, text: string): void {
  if (element.textContent !== text) element.textContent = text;
}

/** Shows the element with a message, or hides it if there is none. */
export function showMessage(element: HTMLElement, message = ""): void {
  setText(element, message);
  element.hidden = message === "";
}

/** Returns a row of buttons of which one is pressed, and the function that shows which. */
export function tabs<Name extends string>(label: string, names: readonly Name[], onChoose: (name: Name) => void) {
  const buttons = new Map(names.map((name) => [name, button(name, () => onChoose(name))]));
  const show = (pressed: Name, enabled = names) => {
    for (const [name, tab] of buttons) {
      tab.ariaPressed = String(name === pressed);
      tab.disabled = !enabled.includes(name);
    }
  };
  return { element: el("div", { class: "tabs", role: "group", "aria-label": label }, ...buttons.values()), show };
}

export function copyButton(label: string, text: () => string): HTMLButtonElement {
  const element = button(label, () => {
    // The newer clipboard API is missing on a page without TLS.
    const supply = (event: ClipboardEvent) => {
      event.clipboardData?.setData("text/plain", text());
      event.preventDefault();
    };
    document.addEventListener("copy", supply);
    setText(element, document.execCommand("copy") ? "Copied" : "Cannot copy");
    document.removeEventListener("copy", supply);
    setTimeout(() => setText(element, label), 2000);
  });
  element.ariaLive = "polite";
  return element;
}

/** Returns where a key moves to from one of so many places, or nothing if the key is not for moving. */
export function placeAfter(event: KeyboardEvent, at: number, count: number, [back, forward] = ["ArrowUp", "ArrowDown"]): number | undefined {
  const to = { [back]: at - 1, [forward]: at + 1, PageUp: at - 10, PageDown: at + 10, Home: 0, End: count - 1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  return Math.max(0, Math.min(to, count - 1));
}

/** Gives a parent these children. One that is already in its place is not touched, so it keeps the focus and any press that is under way. */
export function arrange(parent: Element, children: readonly Element[]): void {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}
