package faulttest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/servertest"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// ingestLies are the lies that readers are told, about the journal and about a stream. Each is
// consistent with itself, and so the harder kind to catch.
func ingestLies(stream string) map[string][]faultproxy.Fault {
	type fault = faultproxy.Fault
	lies := map[string][]fault{
		"too few signatures":    {{Name: faultproxy.FewSignatures, From: 2}},
		"unsigned root":         {{Name: faultproxy.FewSignatures, To: 1}},
		"forged root":           {{Name: faultproxy.ForgeHeader, To: 1}},
		"far height":            {{Name: faultproxy.FarHeight}},
		"hidden events":         {{Name: faultproxy.HideEvents}},
		"hidden change":         {{Name: faultproxy.HideChange, Stream: stream}, {Name: faultproxy.DiscardResults}},
		"reordered batch":       {{Name: faultproxy.ReorderBatch}},
		"refused batch":         {{Name: faultproxy.RefuseBatch, Index: 1}},
		"another stream's head": {{Name: faultproxy.OtherKey, Other: stream, Answers: faultproxy.Proved, Consistent: true}},
		"endless reply":         {{Name: faultproxy.EndlessReply, Method: "/store/vstream/key"}},
	}
	head := func(name faultproxy.Name) fault {
		return fault{Name: name, Answers: faultproxy.Proved, Consistent: true}
	}
	for _, name := range []faultproxy.Name{
		faultproxy.ChangeValue, faultproxy.OlderCell, faultproxy.WrapTime, faultproxy.WrapEndState,
		faultproxy.OtherStore, faultproxy.OtherHeight, faultproxy.FalseAbsence, faultproxy.EmptyAnswer, faultproxy.FlipProofByte,
	} {
		lies[fmt.Sprint(name, " in the journal's head")] = []fault{head(name)}
	}
	for _, name := range []faultproxy.Name{faultproxy.ChangeHeader, faultproxy.ForgeHeader, faultproxy.TwoWayHeader} {
		lies[string(name)] = []fault{{Name: name, Stream: types.JournalID, From: 2}, head(faultproxy.ChangeValue)}
	}
	for _, name := range []faultproxy.Name{
		faultproxy.ChangeValue, faultproxy.DropValue, faultproxy.RepeatValue, faultproxy.OlderCell, faultproxy.WrapTime,
		faultproxy.WrapEndState, faultproxy.HintPriorStream, faultproxy.HintPriorHeight, faultproxy.HintPriorOffset, faultproxy.HintImported,
	} {
		for where, id := range map[string]string{"the journal's history": types.JournalID, "a block": stream} {
			lies[fmt.Sprint(name, " in ", where)] = []fault{{Name: name, Stream: id, Answers: faultproxy.Unproved, From: 5, To: 5, Consistent: true}}
		}
	}
	return lies
}

func TestLiesNeverReachTheArchive(t *testing.T) {
	t.Parallel()
	const blocks = 8
	streams := []string{"test/a", "test/b"}
	chain := numberedChain(t, streams, blocks)
	honest := chain.Node()

	tests := map[string]func(*testing.T){}
	for name, faults := range ingestLies(streams[0]) {
		startLiar := func(t *testing.T) *faultproxy.Proxy {
			liar := faultproxy.Start(t, honest.URL())
			liar.Set(faults...)
			return liar
		}
		tests["beside an honest node/"+name] = func(t *testing.T) {
			config := servertest.OnSim(chain)
			config.Nodes = []string{startLiar(t).URL(), honest.URL()}
			a := newAudience(t, isNumbered)
			a.attend(a.startServer(config), streams)
			a.await(blocks)
		}
		// Whatever the server makes of the liar, an honest node can then complete its archive.
		tests["alone/"+name] = func(t *testing.T) {
			liar, config := startLiar(t), servertest.OnSim(chain)
			config.Nodes = []string{liar.URL()}
			s := servertest.Start(t, config)
			require.Eventually(t, func() bool { return liar.Fired(faults[0].Name) > 0 }, servertest.Patience, 10*time.Millisecond)
			time.Sleep(time.Second) // in which to store what it was told

			s.Config.Reader.Nodes = []string{honest.URL()}
			s.Restart()
			s.WaitFor(func(status *serverv1.StatusResponse) bool { return status.ArchiveHeight >= blocks && isWhole(status) })
			a := newAudience(t, isNumbered)
			a.attend(s, streams)
			a.await(blocks)
		}
	}
	sideBySide(t, tests)
}
