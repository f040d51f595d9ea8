import { button, card, el, setText } from "./dom.js";
import type { Trust } from "./trust.js";

/** The chain ID may be the server's invention, so it is quoted for each language. */
const literal = (text: string) => JSON.stringify(text);
const shellWord = (text: string) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replace(/\p{Cc}/gu, "?").replaceAll("'", `'\\''`)}'`);

export function snippets(id: string, server: string, { root, own }: Trust): Record<string, string> {
  const caution = (comment: string) => (own ? "" : `${comment} This root is the server's word. Check its hash against a source of your own.\n`);
  return {
    TypeScript: `import { connect, text } from "@vstream/client";

${caution("//")}const hash = "${root.hash}";
const trust = { chainId: ${literal(root.chainId)}, height: ${root.height}n, hash };
const client = await connect({ servers: [${literal(server)}], trust });
for await (const entry of client.updates(${literal(id)})) {
  console.log(entry.sequence, text(entry));
}
`,
    Go: `package main

import (
	"context"
	"encoding/hex"
	"fmt"
	"log"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

func main() {
${caution("\t//")}	hash, _ := hex.DecodeString("${root.hash}")
	trust := client.TrustRoot{ChainID: ${literal(root.chainId)}, Height: ${root.height}, Hash: hash}
	ctx := context.Background()
	reader, err := client.Dial(ctx, client.Config{Servers: []string{${literal(server)}}, Trust: trust})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	for entry, err := range reader.Updates(ctx, ${literal(id)}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %q\\n", entry.Sequence, entry.Value)
	}
}
`,
    CLI: `${caution("#")}vstreamd trust set --chain-id=${shellWord(root.chainId)} --height ${root.height} --hash ${root.hash}
vstreamd follow --lossy --server ${shellWord(server)} ${id.startsWith("-") ? "-- " : ""}${id}
`,
  };
}

let language = "TypeScript";

export function snippetCard(byLanguage: Record<string, string>): HTMLElement {
  const code = el("pre", { class: "snippet", tabindex: "0", role: "group", "aria-label": "Code" });
  const tabs = Object.keys(byLanguage).map((name) => button(name, () => choose(name)));
  const choose = (name: string) => {
    language = name;
    setText(code, byLanguage[name] ?? "");
    for (const tab of tabs) tab.ariaPressed = String(tab.textContent === name);
  };
  const copyCode = async () => {
    try {
      await navigator.clipboard.writeText(code.textContent);
      setText(copy, "Copied");
    } catch {
      // Only a secure origin has a clipboard.
      getSelection()?.selectAllChildren(code);
      setText(copy, "Selected");
    }
    setTimeout(() => setText(copy, "Copy"), 2000);
  };
  const copy = button("Copy", () => void copyCode());
  copy.ariaLive = "polite";
  choose(language);
  return card("Follow it from your code", [el("div", { class: "tabs", role: "group", "aria-label": "Language" }, ...tabs), copy], code);
}
