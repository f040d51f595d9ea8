package maintain

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/cosmos/gogoproto/jsonpb"

	"github.com/vstream-zone/vstream/x/internal/textfile"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

const (
	maxRecordBytes  = 1 << 30
	maxGenesisBytes = 4 << 30
	importStep      = 1 << 20 // bytes of records to write at once
)

// Import adds an export, or the streams of a genesis file, in one transaction. If the
// input is damaged or contradicts the archive, nothing changes.
func Import(ctx context.Context, a *archive.Archive, in io.Reader) (counts Counts, err error) {
	input := bufio.NewReader(in)
	add := func(tx *archive.Tx) error { return importRecords(tx, input, &counts) }
	start, _ := input.Peek(len(exportName)) // a failure shows again when reading on
	if bytes.HasPrefix(start, []byte("\x1f\x8b")) {
		return counts, errors.New("it is compressed; pass it through gunzip, and import from standard input")
	}
	if string(start) != exportName {
		chainID, genesis, err := readGenesis(input)
		if err != nil {
			return counts, err
		}
		counts.Cells, add = len(genesis.Streams), func(tx *archive.Tx) error { return importGenesis(tx, chainID, genesis) }
	}
	err = a.Update(ctx, func(tx *archive.Tx) error {
		if err := cmp.Or(tx.AllowPauses(), tx.Lock()); err != nil {
			return err
		}
		return add(tx)
	})
	return counts, err
}

// records reads an export's records, and checks its sum at the end.
type records struct {
	in  *bufio.Reader
	sum hash.Hash
}

func (r records) next() (kind byte, body []byte, err error) {
	kind, err = r.in.ReadByte()
	var length uint64
	if err == nil {
		length, err = binary.ReadUvarint(r.in)
	}
	if err == nil && length > maxRecordBytes {
		return 0, nil, fmt.Errorf("the export is damaged: a record has %d bytes, and the limit is %d", length, maxRecordBytes)
	}
	var buffer bytes.Buffer
	if err == nil {
		_, err = io.CopyN(&buffer, r.in, int64(length))
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, nil, errors.New("the export is cut short")
	} else if err != nil {
		return 0, nil, err
	}
	if body = buffer.Bytes(); kind == recordEnd {
		if _, err := r.in.ReadByte(); !bytes.Equal(body, r.sum.Sum(nil)) || !errors.Is(err, io.EOF) {
			return 0, nil, errors.New("the export is damaged: its checksum is wrong, or is not at its end")
		}
	}
	r.sum.Write(binary.AppendUvarint([]byte{kind}, length))
	r.sum.Write(body)
	return kind, body, nil
}

func importRecords(tx *archive.Tx, input *bufio.Reader, counts *Counts) error {
	line, _ := input.ReadSlice('\n') // whatever came is judged
	if version := string(line[len(exportName):]); version == "1\r\n" || version == "2\r\n" {
		return errors.New("the export's line ends were changed; copy it as a binary file")
	} else if version != withoutTree && version != withTree {
		return fmt.Errorf("the export has the format version %.10q, and this release reads versions 1 and 2", bytes.TrimSpace([]byte(version)))
	}
	r := records{input, sha256.New()}
	r.sum.Write(line)
	before, err := tx.State()
	if err != nil {
		return err
	}
	var (
		exported serverv1.StatusResponse
		blocks   []*archive.Block
		cells    []types.Stream
		size     int
	)
	for kind := byte(0); kind != recordEnd; {
		var body []byte
		if kind, body, err = r.next(); err != nil {
			return err
		}
		switch kind {
		case recordState:
			err = exported.Unmarshal(body)
		case recordEdges:
			err = importEdges(tx, body)
		case recordBlock:
			var message serverv1.Block
			err = message.Unmarshal(body)
			blocks = append(blocks, journal.BlockFromProto(message))
			if err == nil {
				err = blocks[len(blocks)-1].Check()
			}
			counts.Blocks, counts.Cells = counts.Blocks+1, counts.Cells+len(message.Cells)
		case recordCell:
			var stream types.Stream
			if err = stream.Unmarshal(body); err == nil {
				err = checkStream(stream)
			}
			cells, counts.Cells = append(cells, stream), counts.Cells+1
		case recordEnd:
		default:
			err = fmt.Errorf("a record has the unknown kind %q", kind)
		}
		if errors.Is(err, archive.ErrConflict) {
			return err
		} else if err != nil {
			return fmt.Errorf("the export is damaged after %d blocks: %w", counts.Blocks, err)
		}
		if size += len(body); size > importStep || kind == recordEnd {
			if err := tx.AddBlocks(blocks...); err != nil {
				return err
			}
			if err := addLoose(tx, cells); err != nil {
				return err
			}
			blocks, cells, size = nil, nil, 0
		}
	}
	return adopt(tx, before, &exported)
}

// adopt takes over an export's chain if it reaches further than the archive did. Its height
// is left for ingest to prove: a false one would put checkpoints ahead of their blocks.
func adopt(tx *archive.Tx, before archive.State, exported *serverv1.StatusResponse) error {
	after, err := tx.State()
	switch {
	case err != nil:
		return err
	case before.Position > 0 && before.ChainID != exported.ChainId && after.Boundary <= min(before.Position, exported.JournalSequence):
		return fmt.Errorf("%w: it is of the chain %q and the export is of %q, with no restart in between", archive.ErrConflict, before.ChainID, exported.ChainId)
	case exported.JournalSequence > before.Position || before.ChainID == "":
		return tx.SetChainID(exported.ChainId)
	}
	return nil
}

func checkStream(stream types.Stream) error {
	if err := types.ValidateID(stream.ID); err != nil {
		return err
	}
	if stream.Cell == nil {
		return fmt.Errorf("%s has no cell", stream.ID)
	}
	if err := stream.Cell.Validate(); err != nil {
		return fmt.Errorf("%s: %w", stream.ID, err)
	}
	return nil
}

// addLoose adds cells without their blocks, and then those blocks that are whole all the same.
func addLoose(tx *archive.Tx, cells []types.Stream) error {
	var journal []*types.StreamCell
	for _, stream := range cells {
		if stream.ID == types.JournalID {
			journal = append(journal, stream.Cell)
		}
	}
	if len(journal) > 0 {
		if err := tx.Skip(journal[len(journal)-1]); err != nil {
			return err
		}
	}
	for chunk := range slices.Chunk(cells, 1000) {
		if err := tx.AddCells(chunk...); err != nil {
			return err
		}
	}
	return tx.AssembleBlocks(journal...)
}

func readGenesis(in io.Reader) (chainID string, _ *types.GenesisState, err error) {
	var file struct {
		ChainID  string `json:"chain_id"`
		AppState struct {
			Module json.RawMessage `json:"vstream"`
		} `json:"app_state"`
	}
	if err := json.NewDecoder(io.LimitReader(textfile.NewReader(in), maxGenesisBytes)).Decode(&file); err != nil {
		return "", nil, fmt.Errorf("it is neither an archive's export nor a whole genesis file of up to %d GiB: %w", maxGenesisBytes>>30, err)
	}
	if file.ChainID == "" || file.AppState.Module == nil {
		return "", nil, errors.New("it is JSON, but not a genesis file with a chain_id and an app_state.vstream")
	}
	var genesis types.GenesisState
	if err = jsonpb.Unmarshal(bytes.NewReader(file.AppState.Module), &genesis); err == nil {
		err = genesis.Validate()
	}
	if err != nil {
		return "", nil, fmt.Errorf("its app_state.vstream is not valid: %w", err)
	}
	if len(genesis.Streams) == 0 {
		return "", nil, errors.New("the genesis file has no streams; give the one that was exported from the earlier chain")
	}
	return file.ChainID, &genesis, nil
}

func importGenesis(tx *archive.Tx, chainID string, genesis *types.GenesisState) error {
	streams := genesis.Streams
	if err := addLoose(tx, streams); err != nil {
		return err
	}
	if log := genesis.Log; log != nil {
		if err := offerEdges(tx, log.FirstSequence, archive.PeaksOf(&journal.Log{Size: log.Leaves, Peaks: log.Peaks})); err != nil {
			return err
		}
	}
	state, err := tx.State()
	journal := slices.IndexFunc(streams, func(s types.Stream) bool { return s.ID == types.JournalID })
	if err != nil || state.ChainID == chainID || journal < 0 || streams[journal].Cell.Sequence < state.Position {
		return err
	}
	return tx.Succeed(chainID)
}
