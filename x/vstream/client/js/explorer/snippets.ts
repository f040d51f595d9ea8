import type { Client } from "@vstream/client";
import { card, copyButton, el, setText, tabs } from "./dom.js";
import type { Root, Trust } from "./trust.js";

/** The chain ID may be the server's invention, so it is quoted for each language. */
const literal = (text: string) => JSON.stringify(text);
const shellWord = (text: string) => (/^[\w./:-]+$/.test(text) ? text : `'${text.replace(/\p{Cc}/gu, "?").replaceAll("'", `'\\''`)}'`);

const languages = ["TypeScript", "Go", "CLI"] as const;
type Language = (typeof languages)[number];

function snippets(id: string, server: string, root: Root): Record<Language, string> {
  return {
    TypeScript: `import { connect, text } from "@vstream/client";

const hash = "${root.hash}";
const trust = { chainId: ${literal(root.chainId)}, height: ${root.height}n, hash };
const client = await connect({ servers: [${literal(server)}], trust });
for await (const entry of client.updates(${literal(id)})) {
  try {
    console.log(entry.sequence, text(entry));
  } catch {
    console.log(entry.sequence, entry.value); // it is not UTF-8
  }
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
	hash, _ := hex.DecodeString("${root.hash}")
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
    // It has no comment, since zsh runs a pasted one as a command. Its own home spares the user's trust root.
    CLI: `vstream_home=$(mktemp -d) &&
vstreamd trust set --home "$vstream_home" --chain-id=${shellWord(root.chainId)} --height ${root.height} --hash ${root.hash} &&
vstreamd follow --home "$vstream_home" --lossy --server ${shellWord(server)} ${id.startsWith("-") ? "-- " : ""}${id}
`,
  };
}

let language: Language = "TypeScript";

export function snippetCard(client: Client, id: string, server: string, { root, own }: Trust, signal: AbortSignal): HTMLElement {
  let byLanguage = snippets(id, server, root);
  const code = el("pre", { class: "snippet", tabindex: "0", role: "group", "aria-label": "Code" });
  const choose = (chosen: Language) => {
    language = chosen;
    setText(code, byLanguage[language]);
    choice.show(language);
  };
  const choice = tabs("Language", languages, choose);
  const caution = el("footer", { class: "hint" }, "This root is the server's word. Check its hash against a source of your own.");
  caution.hidden = own;
  choose(language);

  // The page goes on from its saved header long after the user's root has expired, and other programs cannot.
  let renewed = false;
  const renew = () => {
    const { verified } = client;
    if (renewed || !verified) return;
    renewed = true;
    byLanguage = snippets(id, server, { ...verified, height: String(verified.height) });
    choose(language);
  };
  if (own) signal.addEventListener("abort", client.watch(id).subscribe(({ verifiedHeight }) => verifiedHeight && renew()));
  return card("Follow it from your code", [choice.element, copyButton("Copy", () => byLanguage[language])], code, caution);
}
