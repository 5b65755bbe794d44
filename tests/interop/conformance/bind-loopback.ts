// Preloaded into the suite, whose servers listen on every interface. They read their port at once,
// and `listen` with a host binds asynchronously, so this patches the internal `_listen2`.
import assert from "node:assert/strict";
import { Server } from "node:net";
import { LOOPBACK } from "../support/http.ts";

type Bind = (address: string, port: number, family: number, ...rest: unknown[]) => void;

const server = Server.prototype as Server & { _listen2?: Bind };
const bind = server._listen2;
assert.ok(bind, "net.Server.prototype._listen2 is missing in this Node.js version");

server._listen2 = function (_address, port, _family, ...rest) {
  bind.call(this, LOOPBACK, port, 4, ...rest);
};
