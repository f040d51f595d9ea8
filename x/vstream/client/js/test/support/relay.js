import { once } from "node:events";
import { createServer } from "node:http";

/**
 * Returns a source in front of another, for what the fault proxy does not do. `answer` is given each request,
 * with `pass` to send it on, and returns a Response, or nothing to let it through.
 */
export async function startRelay(t, upstream, answer, create = createServer) {
  const server = create(async (request, reply) => {
    const { url, headers } = request;
    try {
      const body = Buffer.concat(await request.toArray());
      const path = upstream.isServer ? url.slice(url.indexOf("/v1/")).split("?")[0] : "/";
      const query = request.method === "GET" && /\b(stream|prefix)=.*/.exec(url)?.[0]; // without any key before it
      const sent = query ? { headers: { Accept: headers.accept } } : { method: "POST", body, headers: { "Content-Type": headers["content-type"], Accept: headers.accept } };
      const pass = (to = upstream) => fetch(to.url + path + (query ? `?${query}` : ""), sent);
      const response = (await answer({ url, headers, body, text: String(body), pass })) ?? (await pass());
      reply.writeHead(response.status, [...response.headers].filter(([name]) => ["content-type", "retry-after"].includes(name)).flat());
      for await (const chunk of response.body) reply.write(chunk);
      reply.end();
    } catch {
      reply.destroy(); // the test is over
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => [server.close(), server.closeAllConnections()]);
  return { url: `http://127.0.0.1:${server.address().port}`, isServer: upstream.isServer, server };
}
