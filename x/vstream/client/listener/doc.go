// Package listener manages and consumes the durable listeners of a stream server.
//
// A listener is a named place in the server's archive. The server sends the entries
// that match its filters in batches, and moves on only when a batch is
// acknowledged. Each entry therefore arrives at least once and in its stream's order,
// and never again after [Batch.Ack] has returned nil.
//
// Entries come from a server that the caller runs and trusts. This package does not
// verify them against the chain.
package listener
