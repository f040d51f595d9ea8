// The page is built only from elements and text nodes, so no string can become markup.
type Child = Node | string;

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

export const hrefOf = (id: string): string => `#/${id}`;
