import { workerData } from "node:worker_threads";
import { createHttpApi } from "../kube/client/http-api.ts";
import { createTransport } from "../kube/client/transport.ts";
import { type Beating, beat } from "./keep-alive.ts";

const beating: Beating = workerData;
beat(createHttpApi(createTransport(beating.connection)), beating);
