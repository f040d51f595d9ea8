package client_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	cmttypes "github.com/cometbft/cometbft/types"
	ics23 "github.com/cosmos/ics23/go"
	"github.com/stretchr/testify/require"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

var writeVectors = flag.Bool("write-receipts", false, "write "+vectorsPath+" anew")

const aboutVectors = "Receipts of simulated chains, for docs/receipts.md. Verify receipt (or the bytes of receipt_base64) against the root " +
	"with hash, and with chain_id and height where they stand, at the time now, with no saved state. The result is entry, the line that " +
	"commands print, or a refusal: root if the headers do not connect to the root, expired if the root is too old, and otherwise invalid. " +
	"\"go test ./x/vstream/client -run TestWriteReceiptVectors -write-receipts\" writes this file."

// vectorsEpoch is recent, so that the servers that prove the vectors still trust their roots.
var vectorsEpoch = time.Now().UTC().Truncate(time.Hour).Add(-time.Hour + 600*time.Millisecond)

// receiptMembers is a receipt that a test may change.
type receiptMembers struct {
	Version  int             `json:"version"`
	ChainID  string          `json:"chain_id"`
	Entry    json.RawMessage `json:"entry"`
	Path     []byte          `json:"path"`
	LogProof [][]byte        `json:"log_proof"`
	Header   []byte          `json:"header"`
	Earlier  [][]byte        `json:"earlier_headers,omitempty"`
	Hint     []string        `json:"ancestry_hint,omitempty"`
}

func membersOf(t *testing.T, text string) (m receiptMembers) {
	require.NoError(t, json.Unmarshal([]byte(text), &m))
	return m
}

// edited returns a changed receipt, without space.
func edited(t *testing.T, text string, change func(*receiptMembers)) string {
	m := membersOf(t, text)
	change(&m)
	changed, err := json.Marshal(m)
	require.NoError(t, err)
	return string(changed)
}

func marshaled(t *testing.T, message interface{ Marshal() ([]byte, error) }) []byte {
	raw, err := message.Marshal()
	require.NoError(t, err)
	return raw
}

// vectorChain has a second between blocks, and entries of every sort up to block 5.
func vectorChain(t *testing.T, options simchain.Options, second string) *simchain.Chain {
	now := vectorsEpoch
	options.Clock = func() time.Time { now = now.Add(time.Second); return now }
	chain := simchain.New(t, options)
	if chain.Publish("test/first", "0"); options.Format1 {
		chain.Publish("test/first", "0")
		chain.StartLog()
	}
	chain.Block(publishing(t, chain, "test/feed=v1", "test/feed="+second, "test/feed=v3", "dex/a=\xff\x00", "test/text=<é \U0001F600 \uFFFD \\ud800 \u2028\n>"))
	chain.Commit(simchain.Block{Begin: publishing(t, chain, "test/feed=v4"), Late: publishing(t, chain, "test/feed=", "dex/a=0")})
	fork(t, chain, "fork", feed, 3)
	chain.Block(func(ctx sdk.Context) {
		_, err := chain.Publisher("test").Fail(ctx, "feed", []byte("broken"))
		require.NoError(t, err)
	})
	chain.Advance(2)
	return chain
}

// vectorProver returns a function that gives the text of a receipt, and the entry as a node shows it.
func vectorProver(t *testing.T, chain *simchain.Chain) func(id string, sequence uint64) (text, entry string) {
	prover, node := dial(t, throughServers(chain, serverOf(t, chain))), dial(t, configFor(chain, chain.Node().URL()))
	return func(id string, sequence uint64) (string, string) {
		receipt, err := prover.Prove(deadline(t), id, sequence)
		require.NoError(t, err)
		entries, err := take(node.History(deadline(t), receipt.Entry.Stream, client.FromSequence(sequence)), 1)
		require.NoError(t, err)
		return string(receipt.Text), string(entries[0].AppendJSON(nil))
	}
}

func TestWriteReceiptVectors(t *testing.T) {
	if !*writeVectors {
		t.Skip("it runs only with -write-receipts")
	}
	const period = time.Hour
	vectors := receiptVectors{About: aboutVectors}
	add := func(name, text string, root receiptVector, result string) {
		v := root
		if v.Name, v.Text, v.Entry = name, text, result; !strings.HasPrefix(result, "{") {
			v.Entry, v.Refused = "", result
		}
		if !utf8.ValidString(text) {
			v.Text, v.Bytes = "", []byte(text)
		}
		checkVector(t, v)
		vectors.Cases = append(vectors.Cases, v)
	}
	rootAt := func(chain *simchain.Chain, height int64) receiptVector {
		_, hash := chain.TrustRoot(height)
		return receiptVector{Hash: fmt.Sprintf("%X", hash), Now: vectorsEpoch.Add(time.Minute), Period: int64(period.Seconds())}
	}
	at := func(root receiptVector, now time.Time) receiptVector { root.Now = now; return root }
	named := func(root receiptVector, chainID string, height int64) receiptVector {
		root.ChainID, root.Height = chainID, height
		return root
	}
	header := func(block *cmttypes.LightBlock) []byte {
		message, err := block.ToProto()
		require.NoError(t, err)
		return marshaled(t, message)
	}
	alone := func(text string) string { return edited(t, text, func(m *receiptMembers) { m.Earlier = nil }) }

	chain := vectorChain(t, simchain.Options{}, "v2")
	prove, tip := vectorProver(t, chain), chain.Height()
	own, early, expiry := rootAt(chain, tip), rootAt(chain, 1), chain.LightBlock(1).Time.Add(period)
	whole, entry := prove(feed, 2)
	bare := alone(whole)

	add("its own header", bare, own, entry)
	add("its own header, years later", whole, at(own, vectorsEpoch.AddDate(10, 0, 0)), entry)
	add("its own header, with a slow clock", bare, at(own, vectorsEpoch.AddDate(-1, 0, 0)), entry)
	add("an earlier root", whole, early, entry)
	add("an earlier root with its chain and height", whole, named(early, chain.ID(), 1), entry)
	add("an earlier root about to expire", whole, at(early, expiry.Add(-time.Second)), entry)
	add("a byte order mark and CRLF", "\uFEFF"+strings.ReplaceAll(whole, "\n", "\r\n"), own, entry)
	for _, sort := range []struct {
		name, id string
		sequence uint64
	}{
		{"a binary value", "dex/a", 1},
		{"an empty value, in a late flush", feed, 5},
		{"a failure", feed, 6},
		{"a fork's own entry", "test/fork", 4},
		{"an entry of the journal", types.JournalID, 3},
	} {
		text, entry := prove(sort.id, sort.sequence)
		add(sort.name, alone(text), own, entry)
	}
	inherited, inheritedEntry := prove("test/fork", 1)
	add("an inherited entry, under an earlier root", inherited, early, inheritedEntry)
	add("a false hint", edited(t, bare, func(m *receiptMembers) { m.Hint = []string{"test/stranger"} }), own, entry)

	replace := func(text, old, changed string) string {
		require.Contains(t, text, old)
		return strings.Replace(text, old, changed, 1)
	}
	unusual, unusualEntry := prove("test/text", 1)
	unusual = alone(unusual)
	add("text beyond ASCII", unusual, own, unusualEntry)
	add("an escaped surrogate pair", replace(unusual, "\U0001F600", `\ud83d\uDE00`), own, unusualEntry)
	add("text in base64", replace(bare, `"value":"v2"`, `"value_base64":"djI="`), own, entry)
	add("half a surrogate pair", replace(unusual, "\uFFFD", `\ud800`), own, "invalid")
	add("not UTF-8", replace(unusual, "\uFFFD", "\xff"), own, "invalid")
	add("cut short", bare[:len(bare)-1], own, "invalid")
	add("two receipts", bare+bare, own, "invalid")
	add("in an array", "["+bare+"]", own, "invalid")
	digest := entry[len(entry)-66 : len(entry)-2]
	path := base64.StdEncoding.EncodeToString(membersOf(t, bare).Path)
	for _, change := range [][3]string{
		{"a later version", `"version":1`, `"version":2`},
		{"no version", `"version":1,`, ``},
		{"an unknown member", `"version":1`, `"version":1,"trusted":true`},
		{"an unknown member of the entry", `"kind"`, `"note":"paid","kind"`},
		{"a repeated member", `"version":1`, `"version":1,"version":1`},
		{"a false value before the true one", `"value":"v2"`, `"value":"v9","value":"v2"`},
		{"a false value after the true one", `"value":"v2"`, `"value":"v2","value":"v9"`},
		{"a repeated member, escaped", `"value":"v2"`, `"valu\u0065":"v9","value":"v2"`},
		{"a member in another case", `"value":"v2"`, `"Value":"v2"`},
		{"a member that only folds to ours", `"stream"`, "\"\u017ftream\""},
		{"both forms of the value", `"value":"v2"`, `"value":"v2","value_base64":"djI="`},
		{"no value", `"value":"v2",`, ``},
		{"null", `"version":1`, `"version":1,"earlier_headers":null`},
		{"a sequence in quotes", `"sequence":2`, `"sequence":"2"`},
		{"a sequence with a fraction", `"sequence":2`, `"sequence":2.0`},
		{"base64 without padding", `"value":"v2"`, `"value_base64":"djI"`},
		{"base64 with spare bits set", `"value":"v2"`, `"value_base64":"djJ="`},
		{"base64 with a line break", path, path[:8] + `\n` + path[8:]},
		{"a hint that is no ID", `"version":1`, `"version":1,"ancestry_hint":["\u001b[2J"]`},
		{"another chain ID", `"simchain"`, `"mainnet"`},
		{"an empty chain ID", `"simchain"`, `""`},
		{"another value", `"v2"`, `"v3"`},
		{"another stream", feed, "test/fork"},
		{"another sequence", `"sequence":2`, `"sequence":3`},
		{"another height", `"height":2`, `"height":3`},
		{"another time", `.6Z`, `.600000001Z`},
		{"the time in another form", `.6Z`, `.600Z`},
		{"another kind", `"update"`, `"finish"`},
		{"another digest", digest, strings.Repeat("0", 64)},
		{"the digest in upper case", digest, strings.ToUpper(digest)},
	} {
		add(change[0], replace(bare, change[1], change[2]), own, "invalid")
	}

	changePath := func(text string, change func(*serverv1.EntryPath)) string {
		return edited(t, text, func(m *receiptMembers) {
			var path serverv1.EntryPath
			require.NoError(t, path.Unmarshal(m.Path))
			change(&path)
			m.Path = marshaled(t, &path)
		})
	}
	add("the fork as the publisher", changePath(replace(bare, feed, "test/fork"), func(p *serverv1.EntryPath) { p.Stream = "test/fork" }), own, "invalid")
	add("another place in the log", changePath(bare, func(p *serverv1.EntryPath) { p.JournalSequence++ }), own, "invalid")
	add("a short path", changePath(bare, func(p *serverv1.EntryPath) { p.LogPath = p.LogPath[1:] }), own, "invalid")
	add("a flush without its end", changePath(bare, func(p *serverv1.EntryPath) { p.Entries = p.Entries[:33] }), own, "invalid")
	add("another size of the log", edited(t, bare, func(m *receiptMembers) {
		var step ics23.CommitmentProof
		require.NoError(t, step.Unmarshal(m.LogProof[0]))
		head, err := types.DecodeLogHead(step.GetExist().Value)
		require.NoError(t, err)
		require.EqualValues(t, 7, head.Leaves)
		head.Leaves = 11 // which has as many peaks, and so the same root
		step.GetExist().Value = marshaled(t, head)
		m.LogProof[0] = marshaled(t, &step)
	}), own, "invalid")
	add("half a proof of the log", edited(t, bare, func(m *receiptMembers) { m.LogProof = m.LogProof[:1] }), own, "invalid")
	add("a header of another state", edited(t, bare, func(m *receiptMembers) { m.Header = header(chain.LightBlock(3)) }), rootAt(chain, 3), "invalid")

	unsigned := chain.LightBlock(tip)
	unsigned.Commit.Signatures = slices.Concat(unsigned.Commit.Signatures[:2], slices.Repeat([]cmttypes.CommitSig{cmttypes.NewCommitSigAbsent()}, 2))
	halfSigned := edited(t, whole, func(m *receiptMembers) { m.Header = header(unsigned) })
	add("half the signatures, under its own header", halfSigned, own, "invalid")
	add("half the signatures, under an earlier root", halfSigned, early, "invalid")
	add("headers out of order", edited(t, whole, func(m *receiptMembers) { m.Earlier = slices.Insert(m.Earlier, 0, header(chain.LightBlock(2))) }), own, "invalid")
	add("an expired root", whole, at(early, expiry), "expired")
	add("a header from the future", whole, at(early, chain.LightBlock(tip).Time.Add(-11*time.Second)), "invalid")
	add("an earlier root that is not in the receipt", whole, rootAt(chain, 2), "root")
	add("a root of another chain ID", bare, named(own, "mainnet", tip), "root")
	add("a root with another height", whole, named(early, chain.ID(), 2), "root")

	forgers := vectorChain(t, simchain.Options{Validators: simchain.NewValidators(100, 4)}, "forged")
	forged, _ := vectorProver(t, forgers)(feed, 2)
	add("a forged chain with its own root", forged, early, "root")
	add("a forged chain after the true root", edited(t, forged, func(m *receiptMembers) { m.Earlier = membersOf(t, whole).Earlier }), early, "root")
	usurped := chain.LightBlock(1)
	usurped.ValidatorSet = forgers.LightBlock(1).ValidatorSet
	add("the true root with the forgers' validators", edited(t, forged, func(m *receiptMembers) { m.Earlier = [][]byte{header(usurped)} }), early, "invalid")

	chain.Commit(simchain.Block{NextValidators: simchain.NewValidators(10, 4)})
	chain.Advance(2)
	add("a newer root", whole, named(rootAt(chain, chain.Height()), chain.ID(), chain.Height()), "root")
	add("a newer root, by its hash alone", whole, rootAt(chain, chain.Height()), "root")
	renewed, _ := vectorProver(t, chain)(feed, 2)
	add("validators that were all replaced", renewed, early, entry)
	add("replaced validators without the headers in between", edited(t, renewed, func(m *receiptMembers) { m.Earlier = m.Earlier[:1] }), early, "root")

	upgraded := vectorChain(t, simchain.Options{Format1: true}, "v2")
	text, entry := vectorProver(t, upgraded)("test/first", 2)
	add("leaf 0 of a log that started late", alone(text), rootAt(upgraded, upgraded.Height()), entry)

	var file bytes.Buffer
	encoder := json.NewEncoder(&file)
	encoder.SetIndent("", " ")
	require.NoError(t, encoder.Encode(vectors))
	require.NoError(t, os.WriteFile(vectorsPath, file.Bytes(), 0o600))
}
