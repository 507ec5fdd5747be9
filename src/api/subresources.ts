// The subresources that roles name, and that agents serve.

export const STREAMS = ["exec", "ssh", "console", "vnc", "logs", "export", "usage", "denials"] as const;

/** The subresource of a Host that another host must be allowed to `get`. */
export const PEER_SUBRESOURCE = "peer";
