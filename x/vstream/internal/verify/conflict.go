package verify

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

// conflictFile is the evidence that validators signed two headers for one height. It is
// named after the trust root, so it stops every reader until a new root is set.
type conflictFile struct {
	Version int         `json:"version"`
	ChainID string      `json:"chain_id"`
	Height  int64       `json:"height"`
	Headers [2]evidence `json:"headers"`
}

type evidence struct {
	Source     string `json:"source"`
	Hash       string `json:"hash"`
	LightBlock []byte `json:"light_block"` // in protobuf
}

// signed is a verified header, and where it came from.
type signed struct {
	source string
	block  *cmttypes.LightBlock
}

func conflictPath(opts Options) string {
	return strings.TrimSuffix(statePath(opts), ".json") + ".conflict.json"
}

// lie describes the conflict. The path is empty if it is not saved.
func (c conflictFile) lie(path string) *pool.Lie {
	a, b := c.Headers[0], c.Headers[1]
	reason := fmt.Sprintf("its header %s at height %d conflicts with %s from %s, and both are validly signed: "+
		"the chain has forked or its validators attack, so trust neither until you know which, and then set a new trust root", a.Hash, c.Height, b.Hash, b.Source)
	if path != "" {
		reason += "; both headers are in " + path
	}
	return &pool.Lie{Source: a.Source, Reason: reason, Evidence: a.LightBlock}
}

// recordConflict ends all verification, in this run and later ones. The caller holds the lock.
func (l *Light) recordConflict(headers ...signed) {
	if l.conflict != nil {
		return
	}
	file := conflictFile{Version: stateVersion, ChainID: l.chainID, Height: headers[0].block.Height}
	for i, header := range headers {
		raw, _ := encodeBlock(header.block) // it was verified
		file.Headers[i] = evidence{header.source, header.block.Hash().String(), raw}
	}
	if l.conflict = file.lie(""); l.opts.Dir == "" {
		return
	}
	text, _ := json.MarshalIndent(file, "", "  ") // numbers, strings and bytes
	if err := atomicfile.Write(conflictPath(l.opts), append(text, '\n')); err != nil {
		l.opts.Logger.Error("cannot save the conflict between two headers, so a later run will not know of it", "error", err)
		return
	}
	l.conflict = file.lie(conflictPath(l.opts))
}

// LoadConflict returns the [*pool.Lie] of a conflict that any reader of this trust root has saved.
func LoadConflict(opts Options) error {
	if opts.Dir == "" {
		return nil
	}
	path := conflictPath(opts)
	text, err := textfile.Read(path, maxStateBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file conflictFile
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err != nil {
		return &pool.Lie{Source: path, Reason: fmt.Sprintf("it records a conflict between two headers, and cannot be read: %v; set a new trust root", err)}
	}
	return file.lie(path)
}
