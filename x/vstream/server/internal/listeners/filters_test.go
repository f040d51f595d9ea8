package listeners_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/x/vstream/client/filter"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
	"github.com/vstream-zone/vstream/x/vstream/server/internal/archive"
)

func testMistakenFilters(t *testing.T, s *server) {
	on := func(field string) listener.Definition {
		return listener.Definition{Name: "l", FromHeight: 1, Filters: []filter.Filter{{Prefixes: []string{"a/"}, Where: []filter.Clause{{Field: field, Op: "exists"}}}}}
	}
	_, err := s.Create(t.Context(), on("bids[0]"))
	require.ErrorIs(t, err, listener.ErrInvalid)
	require.ErrorContains(t, err, "bids.0.price")
	_, err = s.Create(t.Context(), on("PLACE"))
	require.NoError(t, err)
	_, err = s.Update(t.Context(), "l", listener.Update{Filters: on("$.price").Filters})
	require.ErrorIs(t, err, listener.ErrInvalid)

	// The first release stored such a field, and read it as one key.
	s.update(func(tx *archive.Tx) error {
		id, err := tx.ListenerID("l")
		require.NoError(t, err)
		text, _, err := tx.ListenerDefinition(id)
		require.NoError(t, err)
		return tx.ReviseListener(id, bytes.Replace(text, []byte("PLACE"), []byte("bids[0]"), 1))
	})
	s.restart()
	_, err = s.Create(t.Context(), on("bids[0]"))
	require.NoError(t, err, "a program may make its listener at each start")
	_, err = s.Update(t.Context(), "l", listener.Update{Options: listener.OptionsUpdate{BatchSize: new(7)}})
	require.NoError(t, err)
	s.publish(flush{"a/x": {`{"bids":[1]}`, `{"bids[0]":1}`}})
	s.subscribe().take(`{"bids[0]":1}`)
}
