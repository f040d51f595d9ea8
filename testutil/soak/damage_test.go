package soak

import (
	"math/rand/v2"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
)

// Each statement harms one row. The row is number $1 from the newest, or the oldest if there
// are fewer, and a bit is flipped in byte $2 modulo the length.
var damages = []struct{ name, statement string }{
	{"a lost cell", "DELETE FROM cells WHERE " + nthRow("cells", "block")},
	{"a lost block", "DELETE FROM blocks WHERE " + nthRow("blocks", "sequence")},
	{"a bit of a cell", flipBit("cells", "block", "cell")},
	{"a bit of a block's leaves", flipBit("blocks", "sequence", "leaves")},
	{"a bit of a block's journal cell", flipBit("blocks", "sequence", "journal")},
	{"a bit of the tree", flipBit("tree", "subtree", "hash")},
}

func nthRow(table, order string) string {
	return "$2::int >= 0 AND ctid = (SELECT ctid FROM (SELECT ctid, " + order + " FROM " + table + " ORDER BY " + order + " DESC LIMIT $1) AS newest ORDER BY " + order + " LIMIT 1)"
}

func flipBit(table, order, column string) string {
	at := "$2::int % length(" + column + ")"
	return "UPDATE " + table + " SET " + column + " = set_byte(" + column + ", " + at + ", get_byte(" + column + ", " + at + ") # 1) WHERE " + nthRow(table, order)
}

// drawDamage returns a fault that changes a row of the archive behind the servers' backs, for
// them to repair. It is mostly a recent row, which a reader may have yet to pass.
func (c *campaign) drawDamage(random *rand.Rand) fault {
	damage, row, offset := damages[random.IntN(len(damages))], 1+random.IntN(1<<random.IntN(9)), random.IntN(1000)
	return fault{"damage: " + damage.name, func(*service, *rand.Rand) func() {
		conn, err := pgx.Connect(c.ctx, c.archive)
		if !assert.NoError(c.t, err) {
			return nil
		}
		defer conn.Close(c.ctx)
		tag, err := conn.Exec(c.ctx, damage.statement, row, offset)
		if !assert.NoError(c.t, err) || tag.RowsAffected() == 0 { // a chain of format 1 has no tree
			return nil
		}
		return func() {}
	}}
}

// checkArchive repairs the damage that no reader has met, and demands that the archive is then whole.
func (c *campaign) checkArchive() {
	for _, job := range []string{"repair", "verify"} {
		result := c.current().Run(c.t, "archive", job, "--db", c.archive, "--node", c.nodes[validators].rpc)
		assert.Zero(c.t, result.Status, "archive %s: %s", job, result.Stderr)
		c.t.Logf("archive %s: %s", job, result.Stdout)
	}
	c.awaitServers()
}
