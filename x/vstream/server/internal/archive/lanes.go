package archive

import (
	"context"
	"database/sql"
)

// Lane is a set of database connections. Work in one never waits for another's, though
// SQLite has one writer for all.
type Lane int

// The lanes.
const (
	Usual    Lane = iota // acks, and listeners and subscribers that are up to date
	Ingest               // new blocks
	Visitors             // the public's small and recent reads
	Bulk                 // catching up, backfill and retention
	laneCount
)

// laneWidths add up, with the one that listens, to the 20 connections that PgBouncer
// allows by default. SQLite has twice the readers.
var laneWidths = [laneCount]struct{ readers, writers int }{Usual: {3, 3}, Ingest: {2, 2}, Visitors: {2, 0}, Bulk: {5, 2}}

type connections struct{ readers, writers *sql.DB }

type laneKey struct{}

// InLane returns a context whose transactions run in a lane.
func InLane(ctx context.Context, lane Lane) context.Context {
	return context.WithValue(ctx, laneKey{}, lane)
}

func laneOf(ctx context.Context) Lane {
	lane, _ := ctx.Value(laneKey{}).(Lane)
	return lane
}

// laneAt moves a read of old blocks out of the usual lane.
func (a *Archive) laneAt(ctx context.Context, position uint64) context.Context {
	if laneOf(ctx) == Usual && !a.State().Recent(position) {
		return InLane(ctx, Bulk)
	}
	return ctx
}

func limited(db *sql.DB, connections int) *sql.DB {
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	return db
}
