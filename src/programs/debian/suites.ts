/** Debian 13. The keys in keys/ are this release's. */
export const MAIN_SUITE = "trixie";
export const SECURITY_SUITE = "trixie-security";
