import { useEffect, useState } from "preact/hooks";
import type { RightRequest } from "../../protocol.ts";
import { call } from "./server.ts";

/** True only once the API server has said no. While it is not known, the request itself will tell. */
export function useIsForbidden(right: RightRequest | undefined): boolean {
  const query = right && new URLSearchParams(Object.entries(right).filter(([, value]) => value)).toString();
  const [refused, setRefused] = useState<string>();
  useEffect(() => {
    if (!query) return;
    call<boolean>("GET", `/api/rights?${query}`).then(
      (allowed) => allowed || setRefused(query),
      () => {},
    );
  }, [query]);
  return query !== undefined && refused === query;
}
