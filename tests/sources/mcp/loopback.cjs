// Preloaded into the Node peers, which would otherwise listen on every interface.
const dns = require("node:dns");
const net = require("node:net");

const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (port, ...rest) {
  // Callers read the address at once, so the look-up must not wait.
  const lookup = dns.lookup;
  dns.lookup = (address, options, done) =>
    done ? done(null, options.all ? [{ address, family: 4 }] : address, 4) : options(null, address, 4);
  try {
    return listen.call(this, Number(port.port ?? port), "127.0.0.1", ...rest.filter((a) => typeof a === "function"));
  } finally {
    dns.lookup = lookup;
  }
};
