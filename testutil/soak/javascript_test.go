package soak

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/needs"
)

// followInNode prints every entry after the given sequences, as the command line does.
const followInNode = `
import { writeSync } from "node:fs";
import { connect, GapError, text } from "@vstream/client";

const { options, after } = JSON.parse(process.argv[1]);
const client = await connect(options);
await Promise.all(Object.entries(after).map(async ([id, sequence]) => {
  for await (const entry of client.since(id, { after: sequence })) {
    const fields = { ...entry, sequence: Number(entry.sequence), height: Number(entry.height), value: text(entry) };
    writeSync(1, JSON.stringify(fields) + "\n");
  }
})).catch((error) => {
  console.error(error);
  process.exit(error instanceof GapError ? 4 : 1);
});
client.close();
`

// buildJavaScript compiles the TypeScript package, or skips the test if there is no Node.
func (c *campaign) buildJavaScript() {
	needs.Program(c.t, "npm")
	output, err := exec.CommandContext(c.ctx, "make", "-C", needs.ModuleRoot(c.t), "build-js").CombinedOutput()
	require.NoError(c.t, err, "%s", output)
}

// startJavaScript follows all streams in Node, from one server and one node.
func (c *campaign) startJavaScript() {
	s := &service{name: "javascript"}
	h := c.newHistory(&history{name: s.name})
	s.ended = func(status int, _ bool) bool {
		h.noteExit(status)
		return status == 0
	}
	options := map[string]any{
		"servers": []string{c.provide(s, c.servers[0].address)},
		"nodes":   []string{c.provide(s, c.nodes[validators].rpc)},
		"trust":   map[string]any{"chainId": c.trust.ChainID, "height": c.trust.Height, "hash": fmt.Sprintf("%X", c.trust.Hash)},
	}
	s.line = c.entryLines(h)
	s.command = func(ctx context.Context) *exec.Cmd {
		after, reached := map[string]uint64{}, h.reached()
		for _, id := range h.streams {
			after[id] = reached[id]
		}
		h.allDurable()
		h.add(event{kind: resumed})
		job, err := json.Marshal(map[string]any{"options": options, "after": after})
		assert.NoError(c.t, err)
		cmd := exec.CommandContext(ctx, "node", "--input-type=module", "--eval", followInNode, string(job))
		cmd.Dir = filepath.Join(needs.ModuleRoot(c.t), "x", "vstream", "client", "js")
		return cmd
	}
	c.supervise(s)
}
