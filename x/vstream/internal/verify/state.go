package verify

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	cmttypes "github.com/cometbft/cometbft/types"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/atomicfile"
)

const (
	stateVersion  = 1
	maxStateBytes = 16 << 20
)

var errOtherState = errors.New("it does not start from this trust root")

// stateFile holds light blocks in protobuf. There is one file for each trust root,
// replaced atomically and never locked: any reader's state is valid for every other.
type stateFile struct {
	Version int    `json:"version"`
	Root    []byte `json:"root,omitempty"` // none if it was pruned, and a newer root took its place
	Newest  []byte `json:"newest"`
}

func statePath(opts Options) string {
	return filepath.Join(opts.Dir, fmt.Sprintf("%d-%x.json", opts.RootHeight, opts.RootHash))
}

// LoadState returns the saved headers by height: the root's, and the newest verified
// from it. It returns none if nothing was saved.
func LoadState(opts Options) ([]*cmttypes.LightBlock, error) {
	if opts.Dir == "" {
		return nil, nil
	}
	path := statePath(opts)
	text, err := textfile.Read(path, maxStateBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var blocks []*cmttypes.LightBlock
	if err == nil {
		blocks, err = decodeState(text, opts)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the light client's state in %s: %w; delete that file to verify from the trust root again", path, err)
	}
	return blocks, nil
}

func decodeState(text []byte, opts Options) (blocks []*cmttypes.LightBlock, err error) {
	var file stateFile
	if err := json.Unmarshal(text, &file); err != nil {
		return nil, err
	}
	if file.Version != stateVersion {
		return nil, fmt.Errorf("it has format version %d, and this release reads %d", file.Version, stateVersion)
	}
	if file.Root == nil {
		newest, err := decodeBlock(file.Newest, opts.ChainID)
		if err == nil && newest.Height <= opts.RootHeight {
			err = errOtherState
		}
		return []*cmttypes.LightBlock{newest}, err
	}
	for _, raw := range [][]byte{file.Root, file.Newest} {
		block, err := decodeBlock(raw, opts.ChainID)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, block)
	}
	root, newest := blocks[0], blocks[1]
	if root.Height != opts.RootHeight || !bytes.Equal(root.Hash(), opts.RootHash) || newest.Height < root.Height {
		return nil, errOtherState
	}
	if newest.Height == root.Height {
		return blocks[:1], nil
	}
	return blocks, nil
}

func saveState(opts Options, root, newest *cmttypes.LightBlock) (err error) {
	if saved, _ := LoadState(opts); len(saved) > 0 && saved[len(saved)-1].Height >= newest.Height {
		return nil // another reader is further
	}
	file := stateFile{Version: stateVersion}
	if root.Height == opts.RootHeight {
		if file.Root, err = encodeBlock(root); err != nil {
			return err
		}
	}
	if file.Newest, err = encodeBlock(newest); err != nil {
		return err
	}
	text, err := json.Marshal(file)
	if err != nil {
		return err
	}
	return atomicfile.Write(statePath(opts), append(text, '\n'))
}
