// xterm.js styles itself in two ways that the content security policy bars, and has no setting for either.

/**
 * Gives the style elements that it makes the page's nonce, and turns the style attributes that it sets on
 * its spans into changes through the CSSOM. Markup gains nothing by this: only a script calls `createElement`.
 */
export function admitXtermStyles(): void {
  const nonce = document.querySelector<HTMLElement>("link[nonce]")?.nonce;
  const create = document.createElement.bind(document);
  document.createElement = (tag: string, options?: ElementCreationOptions): HTMLElement => {
    const element = create(tag, options);
    if (tag === "style") element.nonce = nonce ?? "";
    if (tag === "span") element.setAttribute = setThroughCssom;
    return element;
  };
}

function setThroughCssom(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}
