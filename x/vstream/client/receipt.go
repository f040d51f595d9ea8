package client

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/vstream-zone/vstream/x/internal/pool"
	"github.com/vstream-zone/vstream/x/vstream/internal/journal"
	"github.com/vstream-zone/vstream/x/vstream/internal/reader"
	"github.com/vstream-zone/vstream/x/vstream/internal/verify"
	"github.com/vstream-zone/vstream/x/vstream/types/serverv1"
)

// ErrOtherRoot means that a receipt does not connect to the checker's root, which may be
// newer or another chain's. The receipt may be sound, and proving it again may help.
var ErrOtherRoot = verify.ErrOtherRoot

// Receipt is a verified proof that a stream published an entry.
type Receipt struct {
	// Entry names the stream that published it, and never a fork that inherited it.
	Entry Entry
	// Header is the block whose hash verifies the receipt for good.
	Header TrustRoot
	// Text is the file to hand to a checker, in JSON.
	Text []byte
}

// Checker is what the checker of a receipt brings.
type Checker struct {
	// Root is the receipt's own header, or an earlier one. Only its hash is required.
	Root TrustRoot
	// TrustingPeriod limits an earlier root. The default is [DefaultTrustingPeriod].
	TrustingPeriod time.Duration
	// StateDir is that of a [Config], if there is one. It may hold the root's header, a
	// later one that was verified from it, or a conflict. It is only read.
	StateDir string
	// Now replaces the clock.
	Now time.Time
}

// VerifyReceipt checks a file from [Client.Prove], with no network. A receipt that is
// refused gives a [*VerificationError], which may also be [ErrOtherRoot] or [ErrTrustExpired].
func VerifyReceipt(text []byte, checker Checker) (*Receipt, error) {
	root := checker.Root
	switch {
	case len(root.Hash) != sha256.Size:
		return nil, reader.BadRequestf("the trust root's hash has %d bytes, and a block's hash has %d", len(root.Hash), sha256.Size)
	case checker.TrustingPeriod < 0:
		return nil, reader.BadRequestf("the trusting period is negative")
	}
	opts := verify.Options{
		ChainID: root.ChainID, RootHeight: root.Height, RootHash: root.Hash,
		TrustingPeriod: cmp.Or(checker.TrustingPeriod, DefaultTrustingPeriod), Dir: checker.StateDir,
	}
	saved, err := verify.Saved(opts)
	if err != nil {
		return nil, publicError("", err)
	}
	entry, headers, err := openReceipt(text)
	if err == nil {
		err = headers.Check(opts, saved, cmp.Or(checker.Now, time.Now()))
	}
	if err != nil {
		return nil, refusedReceipt{err}
	}
	last := headers.Last()
	return &Receipt{Entry: entry, Header: TrustRoot{ChainID: last.ChainID, Height: last.Height, Hash: last.Hash()}, Text: text}, nil
}

// refusedReceipt is a [*VerificationError] that keeps its cause.
type refusedReceipt struct{ cause error }

func (r refusedReceipt) Error() string { return r.Unwrap()[0].Error() }

func (r refusedReceipt) Unwrap() []error {
	return []error{publicError("", &pool.Lie{Source: "the receipt", Reason: r.cause.Error()}), r.cause}
}

// openReceipt returns an entry that is as trustworthy as the last of the headers.
func openReceipt(text []byte) (Entry, verify.Headers, error) {
	file, err := decodeReceipt(text)
	if err != nil {
		return Entry{}, nil, err
	}
	headers, err := verify.DecodeHeaders(file.ChainID, convert[[]byte](append(file.EarlierHeaders, file.Header)))
	if err != nil {
		return Entry{}, nil, err
	}
	log, err := verify.LogInSteps(headers.Last().AppHash, convert[[]byte](file.LogProof))
	if err != nil {
		return Entry{}, nil, err
	}
	var path serverv1.EntryPath
	if err := path.Unmarshal(file.Path); err != nil {
		return Entry{}, nil, fmt.Errorf("its path is malformed: %w", err)
	}
	proved, err := log.CheckPath(&path)
	if err != nil {
		return Entry{}, nil, fmt.Errorf("its path does not hold: %w", err)
	}
	entry, err := matchEntry(file.Entry, proved)
	entry.ChainID = headers.Last().ChainID
	return entry, headers, err
}

// matchEntry compares a receipt's entry with what its path proves, which lacks only the value.
func matchEntry(text []byte, proved journal.Entry) (Entry, error) {
	stated, value, err := decodeStatedEntry(text)
	if err != nil {
		return Entry{}, err
	}
	entry := Entry{
		Stream: proved.Stream, Sequence: proved.Sequence, Height: proved.Height, Time: proved.Time,
		Kind: Kind(proved.Kind), Value: value, Digest: proved.Digest,
	}
	if sha256.Sum256(value) != proved.ValueHash {
		return Entry{}, errors.New("its value is not the one that was published")
	}
	for _, member := range [][3]string{
		{"stream", stated.stream, entry.Stream},
		{"sequence", fmt.Sprint(stated.sequence), fmt.Sprint(entry.Sequence)},
		{"height", fmt.Sprint(stated.height), fmt.Sprint(entry.Height)},
		{"time", stated.time, entry.Time.Format(time.RFC3339Nano)},
		{"kind", stated.kind, entry.Kind.String()},
		{"digest", stated.digest, entry.Digest.String()},
	} {
		if name, got, want := member[0], member[1], member[2]; got != want {
			return Entry{}, fmt.Errorf("its entry's %s is %.255q, and must be its path's, letter for letter: %q", name, got, want)
		}
	}
	return entry, nil
}

func convert[To, From ~[]byte](list []From) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = To(item)
	}
	return converted
}
