// Preloaded into server-everything, which listens on every interface and has no setting for that.
// Binds the server to a free loopback port and prints its origin.
import { type AddressInfo, Server } from "node:net";
import { formatOrigin, LOOPBACK } from "./http.ts";

const listen = Server.prototype.listen;

Server.prototype.listen = function (this: Server): Server {
  return listen.call(this, { host: LOOPBACK, port: 0 }, () => {
    console.error(`bound to ${formatOrigin((this.address() as AddressInfo).port)}`);
  });
};
