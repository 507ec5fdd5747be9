declare module "*.css" {}

// noVNC ships no types. This is the part of it that the console uses.
declare module "@novnc/novnc" {
  export default class RFB extends EventTarget {
    constructor(target: HTMLElement, channel: WebSocket);
    scaleViewport: boolean;
    background: string;
    sendCtrlAltDel(): void;
    focus(): void;
  }
}
