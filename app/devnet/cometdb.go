package devnet

import (
	"sync"

	cmtdb "github.com/cometbft/cometbft-db"
	cmtcfg "github.com/cometbft/cometbft/config"
)

// cometDB lets a process outlive a node. CometBFT expects to exit when it stops: it leaves its
// index open, and closes its block store under gossip routines that panic if a last read fails.
type cometDB struct {
	cmtdb.DB

	mutex  sync.RWMutex
	closed bool
}

func (r *instance) openCometDB(ctx *cmtcfg.DBContext) (cmtdb.DB, error) {
	inner, err := cmtcfg.DefaultDBProvider(ctx)
	if err != nil {
		return nil, err
	}
	db := &cometDB{DB: inner}
	r.onClose(db.release)
	return db, nil
}

// Get finds nothing once the database is released.
func (db *cometDB) Get(key []byte) ([]byte, error) {
	db.mutex.RLock()
	defer db.mutex.RUnlock()
	if db.closed {
		return nil, nil
	}
	return db.DB.Get(key)
}

// Close leaves the closing to release.
func (*cometDB) Close() error { return nil }

func (db *cometDB) release() error {
	db.mutex.Lock()
	defer db.mutex.Unlock()
	db.closed = true
	return db.DB.Close()
}
