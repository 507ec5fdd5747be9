// The page's own files, and the policy that they run under.
import { readFile } from "node:fs/promises";
import { extname, join } from "node:path";
import { assetPath } from "../../system/assets.ts";
import { listFolder } from "../../system/files.ts";

export type PageFiles = Map<string, { type: string; text: string }>;

const TYPES: Record<string, string> = { ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

/** They are read once, so that a console goes on working while hearth is upgraded under it. */
export async function loadFiles(): Promise<PageFiles> {
  const folder = assetPath("web");
  const files: PageFiles = new Map();
  for (const name of await listFolder(folder)) {
    const type = TYPES[extname(name)];
    if (type) files.set(name, { type: `${type}; charset=utf-8`, text: await readFile(join(folder, name), "utf8") });
  }
  if (!files.has("page.js")) throw new Error(`the web console's files are not in ${folder}; run "npm run build"`);
  return files;
}

/** `styleNonce` admits the style elements that xterm.js makes. noVNC draws cursors and tiles from data: URLs. */
export function securityHeaders(styleNonce: string): Record<string, string> {
  const policy = [
    "default-src 'none'",
    "script-src 'self'",
    `style-src 'self' 'nonce-${styleNonce}'`,
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ];
  return {
    "content-security-policy": policy.join("; "),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
  };
}

export function pageHtml(styleNonce: string): string {
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>hearth</title>
<link rel="icon" href="/files/icon.svg">
<link rel="stylesheet" href="/files/page.css" nonce="${styleNonce}">
<script type="module" src="/files/page.js"></script>
</head>
<body><noscript>The hearth console needs JavaScript.</noscript></body>
</html>
`;
}
