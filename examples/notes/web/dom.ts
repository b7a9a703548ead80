export function find<T extends HTMLElement = HTMLElement>(id: string): T {
  const found = document.querySelector<T>(`#${id}`);
  if (!found) throw new Error(`The page has no #${id}`);
  return found;
}

/** Strings become text nodes, never markup. */
export function element<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  properties: Partial<HTMLElementTagNameMap[K]>,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[K] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const capitalize = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

export function report(error: unknown) {
  find('problem').textContent = capitalize(error instanceof Error ? error.message : String(error));
}

export const clearReport = () => find('problem').replaceChildren();
