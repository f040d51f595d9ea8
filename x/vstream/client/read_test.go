package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	sdk "github.com/cosmos/cosmos-sdk/types"

	"github.com/vstream-zone/vstream/testutil/faultproxy"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

func TestLatestWaitsForTheNextHeaderOnlyWhenItMust(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 1, 1)
	chain.Publish("test/other", "x")
	proxy := faultproxy.Start(t, chain.Node().URL())
	config := configFor(chain, proxy.URL())
	value, err := latestValue(t, config)
	require.NoError(t, err)
	require.Equal(t, "v1", value)

	chain.Publish(feed, "v2")
	impatient := config
	impatient.Timeout = 100 * time.Millisecond
	_, err = latestValue(t, impatient)
	require.ErrorIs(t, err, client.ErrUnavailable)
	require.ErrorContains(t, err, "the chain has stopped")
	r := dial(t, config)
	require.Equal(t, []string{"v1"}, mustRead(t, r.Since(deadline(t), start), 1), "what is provable is not held up")

	proxy.ResetCounts()
	result := make(chan client.Entry)
	go func() {
		entry, _ := r.Latest(deadline(t), feed)
		result <- entry
	}()
	eventually(t, func() bool { return proxy.Counts().Calls["/vstream.v1.Query/Heads"] > 2 })
	chain.Advance(1)
	require.Equal(t, "v2", string((<-result).Value))
}

func TestSnapshotReadsStreamsAtOneHeight(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(3)
	r := dial(t, configFor(chain, chain.Node().URL()))
	_, err := r.Latest(deadline(t), feed)
	require.ErrorIs(t, err, client.ErrNotFound, "absence is proved on a fresh chain")

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			chain.Block(func(ctx sdk.Context) {
				for _, name := range []string{"a", "b"} {
					_, _ = chain.Publisher("test").UpdateState(ctx, name, nil)
				}
			})
			<-time.After(time.Millisecond)
		}
	}()
	defer func() { stop(); <-stopped }()
	_, err = r.WaitFor(deadline(t), "test/a", 3)
	require.NoError(t, err)
	for range 10 {
		snapshot, err := r.Snapshot(deadline(t), "test/a", "test/b", feed)
		require.NoError(t, err)
		require.EqualValues(t, snapshot.Height-3, snapshot.Cell("test/a").Sequence)
		require.EqualValues(t, snapshot.Height-3, snapshot.Cell("test/b").Sequence)
		require.Nil(t, snapshot.Cell(feed))
	}
}

func TestWaitForEndsWithTheStream(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 2, 1)
	finish(t, chain, 3)
	r := dial(t, configFor(chain, chain.Node().URL()))
	entry, err := r.WaitFor(deadline(t), feed, 2)
	require.NoError(t, err)
	require.Equal(t, client.KindFinish, entry.Kind)
	_, err = r.WaitFor(deadline(t), feed, 4)
	require.ErrorIs(t, err, client.ErrNotFound)
}

func TestTheLargestCellIsProvedAndWalked(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	value := string(make([]byte, types.MaxValueBytes))
	for range 3 {
		chain.Publish(feed, value, value, value, value, value, value, value, value[:64900])
	}
	chain.Advance(1)
	r := dial(t, configFor(chain, chain.Node().URL()))
	require.Len(t, mustRead(t, r.History(deadline(t), feed), 0), 24)
	_, err := r.Latest(deadline(t), feed+"0")
	require.ErrorIs(t, err, client.ErrNotFound)
}

func TestBadRequestsAndEndings(t *testing.T) {
	t.Parallel()
	chain := feedChain(t, 3, 1)
	proxy := faultproxy.Start(t, chain.Node().URL())
	r := dial(t, configFor(chain, proxy.URL()))

	proxy.ResetCounts()
	_, _, _ = r.Updates(t.Context(), feed), r.Since(t.Context(), start), r.History(t.Context(), feed)
	_, err := r.Latest(t.Context(), "no-namespace")
	require.ErrorIs(t, err, client.ErrBadRequest)
	require.Zero(t, proxy.Counts().Requests, "iterators do nothing until ranged over")

	for _, option := range []client.HistoryOption{client.FromHeight(0), client.FromHeight(1000), client.FromSequence(0)} {
		_, err = take(r.History(deadline(t), feed, option), 0)
		require.ErrorIs(t, err, client.ErrBadRequest)
	}
	_, err = client.Dial(t.Context(), configFor(chain, "ftp://localhost"))
	require.ErrorIs(t, err, client.ErrBadRequest)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, end := range []struct {
		ctx  context.Context
		do   func()
		want error
	}{{ctx, cancel, context.Canceled}, {t.Context(), r.Close, client.ErrClosed}} {
		var errs []error
		for _, err := range r.Updates(end.ctx, feed) {
			errs = append(errs, err)
			end.do()
		}
		require.Len(t, errs, 2)
		require.ErrorIs(t, errs[1], end.want)
	}
}

func TestAValueThatDoesNotDecodeDoesNotEndTheRead(t *testing.T) {
	t.Parallel()
	chain := simchain.New(t, simchain.Options{})
	chain.Publish(feed, "1", "one", "3")
	chain.Block(func(ctx sdk.Context) { _, _ = chain.Publisher("test").Fail(ctx, "feed", []byte("no JSON")) })
	chain.Advance(1)
	r := dial(t, configFor(chain, chain.Node().URL()))

	var numbers []int
	var refused []client.Entry
	for typed, err := range client.DecodeAll(client.JSON[int](), r.Since(deadline(t), start)) {
		if bad, ok := errors.AsType[*client.DecodeError](err); ok {
			refused = append(refused, bad.Entry)
			continue
		}
		require.NoError(t, err)
		numbers = append(numbers, typed.Data)
	}
	require.Equal(t, []int{1, 3, 0}, numbers)
	require.Equal(t, []string{"one"}, texts(refused))
	require.EqualValues(t, 2, refused[0].Sequence)
}

func TestProtoCodecTakesBothGenerators(t *testing.T) {
	t.Parallel()
	gogo := client.Proto[types.Position]()
	raw, err := gogo.Encode(&types.Position{Sequence: 7})
	require.NoError(t, err)
	position, err := gogo.Decode(raw)
	require.NoError(t, err)
	require.EqualValues(t, 7, position.Sequence)

	google := client.Proto[wrapperspb.StringValue]()
	raw, err = google.Encode(wrapperspb.String("atom"))
	require.NoError(t, err)
	text, err := google.Decode(raw)
	require.NoError(t, err)
	require.Equal(t, "atom", text.GetValue())
	_, err = google.Decode([]byte{0xff})
	require.Error(t, err)
}

func TestEntryJSON(t *testing.T) {
	t.Parallel()
	entry := client.Entry{Stream: "ticker/blocks", Sequence: 3, Height: 9, Time: time.Unix(1700000020, 500000001).UTC(), Kind: client.KindFinish}
	for value, field := range map[string]string{"done": `"value":"done"`, "": `"value":""`, "\xff": `"value_base64":"/w=="`} {
		entry.Value = []byte(value)
		text, err := json.Marshal(entry)
		require.NoError(t, err)
		require.Equal(t, `{"stream":"ticker/blocks","sequence":3,"height":9,"time":"2023-11-14T22:13:40.500000001Z","kind":"finish",`+
			field+`,"digest":"`+entry.Digest.String()+`"}`, string(text))
		var decoded client.Entry
		require.NoError(t, json.Unmarshal(text, &decoded))
		require.Equal(t, entry, decoded)
	}
}
