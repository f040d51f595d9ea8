package main

import (
	"context"
	"time"

	"github.com/vstream-zone/vstream/x/vstream/client"
)

type proveParams struct {
	Chain      int
	Server, ID string
	Sequence   uint64
}

// prove returns the Go client's receipt of an entry.
func (h *harness) prove(p proveParams) string {
	chain := h.chains[p.Chain]
	height, hash := chain.TrustRoot(0)
	reader, err := client.Dial(context.Background(), client.Config{
		Servers:        []string{p.Server},
		Trust:          client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash},
		Timeout:        time.Minute,
		RequestTimeout: time.Minute,
	})
	check(err)
	defer reader.Close()
	receipt, err := reader.Prove(context.Background(), p.ID, p.Sequence)
	check(err)
	return string(receipt.Text)
}

type receiptCase struct {
	Receipt string
	Hash    []byte
}

func judgeReceipt(c receiptCase) (any, error) {
	receipt, err := client.VerifyReceipt([]byte(c.Receipt), client.Checker{Root: client.TrustRoot{Hash: c.Hash}})
	if err != nil {
		return nil, err
	}
	return string(receipt.Entry.AppendJSON(nil)), nil
}
