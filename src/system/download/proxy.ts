import type { Dispatcher, EnvHttpProxyAgent } from "undici";
import { CONNECT_OPTIONS } from "../connect.ts";

/** The variables that name a proxy, in both of the spellings that programs read. */
export const PROXY_VARIABLE = /^(https?|no|all)_proxy$/i;

let current: { key: string; dispatcher: Dispatcher } | undefined;

export function proxyEnvironment(): Record<string, string> {
  const entries = Object.entries(process.env).filter(([name, value]) => PROXY_VARIABLE.test(name) && value);
  return Object.fromEntries(entries) as Record<string, string>;
}

/** For a program that does not read all_proxy, as Go's do not. */
export function schemeProxies(): Record<string, string> {
  const fallback = variable("all_proxy");
  return { HTTP_PROXY: variable("http_proxy") || fallback, HTTPS_PROXY: variable("https_proxy") || fallback };
}

/** Sends each request directly or through a proxy, as http_proxy, https_proxy, all_proxy and no_proxy say. */
export async function proxyDispatcher(): Promise<Dispatcher> {
  // undici is loaded on first use, since most agents never download anything.
  const { default: undici } = await import("undici");
  const settings = {
    httpProxy: proxyURL("http_proxy") || proxyURL("all_proxy"),
    httpsProxy: proxyURL("https_proxy") || proxyURL("all_proxy"),
    noProxy: variable("no_proxy"),
  };
  const key = JSON.stringify(settings);
  if (current?.key !== key) {
    // Many proxies allow CONNECT only to port 443, so plain HTTP is not tunnelled.
    const options = { ...settings, proxyTunnel: false, connect: CONNECT_OPTIONS, proxyTls: CONNECT_OPTIONS };
    current = { key, dispatcher: new undici.EnvHttpProxyAgent(options as EnvHttpProxyAgent.Options) };
  }
  return current.dispatcher;
}

function variable(name: string): string {
  return process.env[name] || process.env[name.toUpperCase()] || "";
}

/** Like curl, this takes a bare host and port for an HTTP proxy. */
function proxyURL(name: string): string {
  const value = variable(name).trim();
  if (!value) return "";
  const url = value.includes("://") ? value : `http://${value}`;
  if (URL.canParse(url) && /^https?:/i.test(url)) return url;
  throw new Error(`${name} is not a URL of an HTTP proxy; write it as http://HOST:PORT`);
}
