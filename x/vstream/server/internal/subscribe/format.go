package subscribe

import (
	"fmt"

	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/internal/sse"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// format is a transport's encoding of messages.
type format uint8

const (
	formatGRPC format = iota
	formatSSE
)

var formatNames = []string{formatGRPC: "grpc", formatSSE: "sse"}

// encode takes a checkpoint, a match, a journal entry, a tree, a cell or a gap.
func (f format) encode(message any) []byte {
	if f == formatSSE {
		return encodeEvent(message)
	}
	bytes, err := toProto(message).Marshal()
	if err != nil {
		panic(err) // only a time out of range fails, and no valid cell has one
	}
	return bytes
}

func encodeEvent(message any) []byte {
	switch m := message.(type) {
	case sse.Checkpoint:
		return sse.Encode(sse.EventCheckpoint, m)
	case client.Match:
		return sse.Encode(sse.EventEntry, m)
	case *sse.Journal:
		return sse.Encode(sse.EventProof, sse.Proof{Journal: m})
	case *sse.Tree:
		return sse.Encode(sse.EventProof, sse.Proof{Tree: m})
	case *sse.Cell:
		return sse.Encode(sse.EventProof, sse.Proof{Cell: m})
	case sse.Gap:
		return sse.Encode(sse.EventGap, m)
	}
	panic(fmt.Sprintf("%T is not a message", message))
}

func toProto(message any) *serverv1.SubscribeResponse {
	response := new(serverv1.SubscribeResponse)
	switch m := message.(type) {
	case sse.Checkpoint:
		response.Message = &serverv1.SubscribeResponse_Checkpoint{Checkpoint: &serverv1.Checkpoint{Height: m.Height}}
	case client.Match:
		entry := &serverv1.MatchedEntry{
			Stream: m.Stream, Sequence: m.Sequence, Height: m.Height, Time: m.Time, Kind: m.Kind.String(), Value: m.Value, Digest: m.Digest[:],
		}
		for _, index := range m.Filters {
			entry.Filters = append(entry.Filters, uint32(index))
		}
		response.Message = &serverv1.SubscribeResponse_Entry{Entry: entry}
	case *sse.Journal:
		journal := &serverv1.JournalFlush{Sequence: m.Sequence, Height: m.Height, Time: m.Time, LeafCount: m.LeafCount}
		for _, leaf := range m.Leaves {
			journal.Leaves = append(journal.Leaves, *leafProto(leaf))
		}
		response.Message = &serverv1.SubscribeResponse_Journal{Journal: journal}
	case *sse.Tree:
		tree := &serverv1.PartialFlush{Sequence: m.Sequence, Height: m.Height, Time: m.Time, Nodes: make([]serverv1.TreeNode, len(m.Nodes))}
		for i, node := range m.Nodes {
			if tree.Nodes[i].Depth = node.Depth; node.Leaf != nil {
				tree.Nodes[i].Leaf = leafProto(*node.Leaf)
			} else {
				tree.Nodes[i].Hash = node.Hash[:]
			}
		}
		response.Message = &serverv1.SubscribeResponse_Tree{Tree: tree}
	case *sse.Cell:
		response.Message = &serverv1.SubscribeResponse_Cell{Cell: &serverv1.FlushedCell{Stream: m.Stream, PriorDigest: m.PriorDigest[:], Kind: m.Kind, Values: m.Values}}
	case sse.Gap:
		response.Message = &serverv1.SubscribeResponse_Gap{Gap: (*serverv1.MissingHistory)(&m)}
	default:
		panic(fmt.Sprintf("%T is not a message", message))
	}
	return response
}

func leafProto(leaf sse.Leaf) *serverv1.FlushLeaf {
	return &serverv1.FlushLeaf{Stream: leaf.ID, FirstSequence: leaf.FirstSequence, Digest: leaf.Digest[:]}
}
