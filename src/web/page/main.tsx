import "./styles/index.css";
import { render } from "preact";
import { App } from "./app.tsx";
import { listenForKeys } from "./keys.tsx";
import { stayConnected } from "./state/live.ts";
import { takeToken } from "./state/server.ts";

takeToken();
stayConnected();
listenForKeys();
render(<App />, document.body);
