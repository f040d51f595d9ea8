package server_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	cmtcrypto "github.com/cometbft/cometbft/proto/tendermint/crypto"
	"github.com/cosmos/gogoproto/jsonpb"
	"github.com/cosmos/gogoproto/proto"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/source"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// prover asks a server for paths, and checks each against one proved head of the chain's log.
type prover struct {
	t      *testing.T
	server *servertest.Server
	log    *journal.Log // nil on a chain of format 1
}

// newProver takes the head from the server, and the header that proves it from the chain itself.
func newProver(t *testing.T, chain *simchain.Chain, s *servertest.Server) prover {
	t.Helper()
	p, height := prover{t: t, server: s}, chain.Height()-1
	s.WaitHeight(height)
	var res serverv1.ProofsResponse
	p.get(&res, "proofs?height=%d&log=true", height)
	proof := source.Proof{Value: res.Log.Value, Ops: new(cmtcrypto.ProofOps)}
	for _, op := range res.Log.Ops {
		proof.Ops.Ops = append(proof.Ops.Ops, cmtcrypto.ProofOp(op))
	}
	var err error
	p.log, err = verify.Log(chain.LightBlock(height+1).AppHash, proof)
	require.NoError(t, err)
	return p
}

// ask returns the status and the body of the first answer that is not "catching up".
func (p prover) ask(format string, args ...any) (int, string) {
	p.t.Helper()
	for deadline := time.Now().Add(servertest.Patience); ; time.Sleep(10 * time.Millisecond) {
		res, err := http.Get(p.server.URL() + "/v1/" + fmt.Sprintf(format, args...))
		require.NoError(p.t, err)
		body, err := io.ReadAll(res.Body)
		require.NoError(p.t, err)
		require.NoError(p.t, res.Body.Close())
		if res.StatusCode != http.StatusServiceUnavailable || time.Now().After(deadline) {
			return res.StatusCode, string(body)
		}
	}
}

func (p prover) get(res proto.Message, format string, args ...any) {
	p.t.Helper()
	code, body := p.ask(format, args...)
	require.Equal(p.t, http.StatusOK, code, body)
	require.NoError(p.t, jsonpb.UnmarshalString(body, res))
}

func (p prover) check(id string, path *serverv1.EntryPath) journal.Entry {
	p.t.Helper()
	if path == nil {
		return journal.Entry{}
	}
	entry, err := p.log.CheckPath(path)
	require.NoError(p.t, err)
	require.Equal(p.t, id, entry.Stream)
	return entry
}

// nearest returns the entry that the server proves when asked for a sequence, or the zero one.
func (p prover) nearest(id string, sequence int) journal.Entry {
	p.t.Helper()
	var res serverv1.PathResponse
	p.get(&res, "path?stream=%s&sequence=%d&log_size=%d", id, sequence, p.log.Size)
	return p.check(id, res.Path)
}

// requirePaths waits until first is the oldest entry with a path, and then wants one for
// each through last. Every entry's value is its sequence.
func (p prover) requirePaths(id string, first, last int) {
	p.t.Helper()
	for deadline := time.Now().Add(servertest.Patience); p.nearest(id, 1).Sequence != uint64(first) && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	for sequence := 1; sequence <= last; sequence++ {
		entry := p.nearest(id, sequence)
		require.EqualValues(p.t, max(sequence, first), entry.Sequence)
		require.Equal(p.t, sha256.Sum256(fmt.Append(nil, entry.Sequence)), entry.ValueHash)
	}
	require.Zero(p.t, p.nearest(id, last+1))
}
