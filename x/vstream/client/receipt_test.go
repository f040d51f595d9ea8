package client_test

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

const vectorsPath = "testdata/receipts/vectors.json"

type receiptVectors struct {
	About string          `json:"about"`
	Cases []receiptVector `json:"cases"`
}

type receiptVector struct {
	Name    string    `json:"name"`
	Hash    string    `json:"hash"`
	ChainID string    `json:"chain_id,omitempty"`
	Height  int64     `json:"height,omitempty"`
	Now     time.Time `json:"now"`
	Period  int64     `json:"trusting_period_seconds"`
	Entry   string    `json:"entry,omitempty"`
	Refused string    `json:"refused,omitempty"`
	Text    string    `json:"receipt,omitempty"`
	Bytes   []byte    `json:"receipt_base64,omitempty"`
}

func (v receiptVector) receipt() []byte { return []byte(cmp.Or(v.Text, string(v.Bytes))) }

func (v receiptVector) verify(text []byte) (*client.Receipt, error) {
	hash, _ := hex.DecodeString(v.Hash)
	root := client.TrustRoot{ChainID: v.ChainID, Height: v.Height, Hash: hash}
	return client.VerifyReceipt(text, client.Checker{Root: root, TrustingPeriod: time.Duration(v.Period) * time.Second, Now: v.Now})
}

func readVectors(tb testing.TB) []receiptVector {
	text, err := os.ReadFile(vectorsPath)
	require.NoError(tb, err)
	var vectors receiptVectors
	require.NoError(tb, json.Unmarshal(text, &vectors))
	require.NotEmpty(tb, vectors.Cases)
	return vectors.Cases
}

func vectorNamed(tb testing.TB, name string) receiptVector {
	vectors := readVectors(tb)
	i := slices.IndexFunc(vectors, func(v receiptVector) bool { return v.Name == name })
	require.GreaterOrEqual(tb, i, 0, name)
	return vectors[i]
}

func checkVector(t *testing.T, v receiptVector) {
	receipt, err := v.verify(v.receipt())
	if v.Refused == "" {
		require.NoError(t, err, v.Name)
		require.Equal(t, v.Entry, string(receipt.Entry.AppendJSON(nil)), v.Name)
		return
	}
	require.ErrorAs(t, err, new(*client.VerificationError), v.Name)
	require.Equal(t, v.Refused == "root", errors.Is(err, client.ErrOtherRoot), "%s: %v", v.Name, err)
	require.Equal(t, v.Refused == "expired", errors.Is(err, client.ErrTrustExpired), "%s: %v", v.Name, err)
	t.Logf("%s: %v", v.Name, err)
}

func TestReceiptVectors(t *testing.T) {
	t.Parallel()
	for _, v := range readVectors(t) {
		checkVector(t, v)
	}
}

func TestAReceiptWithAnyBitFlippedIsRefusedOrProvesTheSame(t *testing.T) {
	t.Parallel()
	v := vectorNamed(t, "an inherited entry, under an earlier root")
	text := v.receipt()
	original, err := v.verify(text)
	require.NoError(t, err)
	refused := 0
	for bit := range 8 * len(text) {
		text[bit/8] ^= 1 << (bit % 8)
		if changed, err := v.verify(text); err != nil {
			require.ErrorIs(t, err, client.ErrVerification, "bit %d", bit)
			refused++
		} else {
			require.Equal(t, original.Entry, changed.Entry, "bit %d", bit)
			require.Equal(t, original.Header, changed.Header, "bit %d", bit)
		}
		text[bit/8] ^= 1 << (bit % 8)
	}
	t.Logf("%d of %d changes were refused", refused, 8*len(text))
}

func TestTheSizeOfAReceiptIsBounded(t *testing.T) {
	t.Parallel()
	v := vectorNamed(t, "its own header")
	full := []byte(v.Text + strings.Repeat(" ", client.MaxReceiptBytes-len(v.Text)))
	_, err := v.verify(full)
	require.NoError(t, err)
	_, err = v.verify(append(full, ' '))
	require.ErrorIs(t, err, client.ErrVerification)
	require.ErrorContains(t, err, "larger than the limit")
	_, err = v.verify([]byte(strings.Repeat("[", client.MaxReceiptBytes)))
	require.ErrorContains(t, err, "not JSON")
}

// FuzzReceipt demands that whatever verifies is an entry that was published, and is also
// what a lenient parser reads in the file.
func FuzzReceipt(f *testing.F) {
	published := map[string]bool{}
	for _, v := range readVectors(f) {
		published[v.Entry] = true
		f.Add(v.receipt())
	}
	v := vectorNamed(f, "an earlier root")
	f.Fuzz(func(t *testing.T, text []byte) {
		receipt, err := v.verify(text)
		if err != nil {
			require.ErrorIs(t, err, client.ErrVerification)
			return
		}
		proved := string(receipt.Entry.AppendJSON(nil))
		require.True(t, published[proved], proved)
		var lenient struct{ Entry client.Entry }
		require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\uFEFF")), &lenient))
		require.Equal(t, proved, string(lenient.Entry.AppendJSON(nil)))
	})
}
