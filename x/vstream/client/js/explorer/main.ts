import { connect } from "@vstream/client";
import { ChainStatus } from "./chain.js";
import { messageOf } from "./format.js";
import { navigate } from "./navigation.js";
import { ReceiptDialog } from "./receipts.js";
import { loadOwnRoot, TrustDialog } from "./trust.js";

const server = new URL(".", location.href).href.replace(/\/$/, "");
const dialog = new TrustDialog();
const chain = new ChainStatus(server, dialog);

async function start() {
  const ownRoot = loadOwnRoot();
  const trust = { root: ownRoot ?? (await chain.serverRoot()), own: ownRoot !== undefined };
  dialog.show(trust);
  const client = await connect({ servers: [server], trust: trust.root, trustStorage: ownRoot && localStorage, connectTimeout: 0 });
  chain.follow(client, trust);
  navigate(client, server, trust, chain.replaced);
  return { client, trust };
}

const connection = start();
new ReceiptDialog(connection);
connection.catch((error: unknown) => {
  dialog.show({ own: true });
  chain.show({ title: "The trust root is unusable.", text: messageOf(error), root: "dead" });
});
