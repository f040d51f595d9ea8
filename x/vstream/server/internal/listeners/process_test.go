package listeners_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vstream-zone/vstream/testutil/clitest"
	"github.com/vstream-zone/vstream/testutil/dbtest"
	"github.com/vstream-zone/vstream/testutil/needs"
	"github.com/vstream-zone/vstream/testutil/simchain"
	"github.com/vstream-zone/vstream/x/vstream/client"
	"github.com/vstream-zone/vstream/x/vstream/client/cli"
	"github.com/vstream-zone/vstream/x/vstream/client/listener"
)

var (
	faultSeed   = flag.Uint64("fault-seed", 1, "chooses the order and timing of faults")
	faultRounds = flag.Int("fault-rounds", 1, "times to go through all faults")
)

// serveProcess is a real "vstreamd serve".
type serveProcess struct {
	clitest.CLI
	*listener.Client
	process *clitest.Process
	url     string
	args    []string
}

func startServe(t *testing.T, chain *simchain.Chain, db string) *serveProcess {
	port := clitest.FreePortBase(t)
	s := &serveProcess{CLI: clitest.New(t), url: fmt.Sprintf("http://127.0.0.1:%d", port)}
	s.args = []string{
		"serve", "--node", chain.Node().URL(), "--db", db, "--listener-lease", "2s",
		"--http-address", fmt.Sprintf("127.0.0.1:%d", port), "--grpc-address", fmt.Sprintf("127.0.0.1:%d", port+1),
	}
	height, hash := chain.TrustRoot(0)
	require.NoError(t, cli.WriteTrustRoot(s.Home, client.TrustRoot{ChainID: chain.ID(), Height: height, Hash: hash}))
	require.NoError(t, os.WriteFile(filepath.Join(s.Home, "config", "server-token"), []byte(token), 0o600))
	var err error
	s.Client, err = listener.New(listener.Config{Servers: []string{s.url}, Token: token})
	require.NoError(t, err)
	s.run(t)
	return s
}

func (s *serveProcess) run(t *testing.T) {
	s.process = s.CLI.Start(t, s.args...)
	s.process.WaitFor(t, "listening on")
}

func kill(t *testing.T, p *clitest.Process) clitest.Result {
	p.Signal(t, syscall.SIGKILL)
	return p.Wait(t)
}

func TestProcesses(t *testing.T) {
	t.Run("faults on sqlite", func(t *testing.T) {
		t.Parallel()
		db, prlimit := dbtest.SQLite(t), needs.Program(t, "prlimit")
		testFaults(t, db, func(*serveProcess) (mend func()) { // another program holds the write lock
			other, err := sql.Open("sqlite", "file:"+db+"?_txlock=immediate&_pragma=busy_timeout(60000)")
			require.NoError(t, err)
			tx, err := other.Begin()
			require.NoError(t, err)
			return func() {
				require.NoError(t, tx.Rollback())
				require.NoError(t, other.Close())
			}
		}, func(s *serveProcess) (mend func()) { // the server's files cannot be written past their first byte
			limit := func(size string) {
				require.NoError(t, exec.Command(prlimit, "--pid", strconv.Itoa(s.process.ID()), "--fsize="+size+":").Run())
			}
			limit("1")
			return func() { limit("unlimited") }
		})
	})
	t.Run("windows on sqlite", func(t *testing.T) {
		t.Parallel()
		testKillsWithWindows(t, dbtest.SQLite(t), 1)
	})
	t.Run("on postgres", func(t *testing.T) {
		t.Parallel()
		postgres := dbtest.StartPostgres(t)
		t.Run("paused owner", func(t *testing.T) { testPausedOwner(t, postgres.NewDatabase(t)) })
		t.Run("windows on two servers", func(t *testing.T) { testKillsWithWindows(t, postgres.NewDatabase(t), 2) })
		db := postgres.NewDatabase(t)
		run := func(statement string) {
			conn, err := sql.Open("pgx", db)
			require.NoError(t, err)
			defer conn.Close()
			_, err = conn.Exec(statement)
			require.NoError(t, err)
		}
		testFaults(t, db, func(*serveProcess) (mend func()) {
			postgres.Stop()
			return postgres.Start
		}, func(*serveProcess) (mend func()) { // every commit of a checkpoint fails as on a full disk
			run(`CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
				CREATE CONSTRAINT TRIGGER full_disk AFTER UPDATE ON listeners INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION full_disk()`)
			return func() { run("DROP FUNCTION full_disk CASCADE") }
		})
	})
}

// ledger checks what one consumer is given.
type ledger struct {
	seen, acknowledged map[string]uint64
}

func newLedger() ledger { return ledger{map[string]uint64{}, map[string]uint64{}} }

func (l ledger) receive(t *testing.T, e client.Entry) {
	assert.LessOrEqual(t, e.Sequence, l.seen[e.Stream]+1, "an entry of %s is lost or late", e.Stream)
	assert.Greater(t, e.Sequence, l.acknowledged[e.Stream], "an acknowledged entry of %s came again", e.Stream)
	assert.Equal(t, fmt.Sprint(e.Stream, e.Sequence), string(e.Value))
	l.seen[e.Stream] = max(l.seen[e.Stream], e.Sequence)
}

// testFaults consumes a busy chain twice through every fault: in Go, which knows which acks
// were answered, and by the command, which can be killed.
func testFaults(t *testing.T, db string, away, full func(*serveProcess) (mend func())) {
	const batchSize = 4
	random := rand.New(rand.NewPCG(*faultSeed, 0))
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(3)
	published := map[string]uint64{}
	publish := func(blocks int) {
		for range blocks {
			id, values := fmt.Sprint("a/", random.IntN(3)), make([]string, 1+random.IntN(60))
			for i := range values {
				published[id]++
				values[i] = fmt.Sprint(id, published[id])
			}
			chain.Publish(id, values[0], values[1:]...)
		}
		chain.Advance(1)
	}
	s := startServe(t, chain, db)
	for _, name := range []string{"l", "command"} {
		_, err := s.Create(t.Context(), listener.Definition{Name: name, Filters: prefix("a/"), Options: listener.Options{BatchSize: batchSize}})
		require.NoError(t, err)
	}

	inGo := newLedger()
	ctx, cancel := context.WithCancel(t.Context())
	var consuming sync.WaitGroup
	var received, answered atomic.Int64
	held := make(chan chan struct{}) // takes the signal that the next ack must wait for
	defer consuming.Wait()
	defer cancel()
	consuming.Go(func() {
		for batch, err := range s.Consume(ctx, "l") {
			if err != nil {
				assert.ErrorIs(t, err, context.Canceled)
				return
			}
			for _, entry := range batch.Entries {
				inGo.receive(t, entry)
			}
			select {
			case release := <-held:
				select {
				case <-release:
				case <-ctx.Done():
				}
			default:
			}
			if received.Add(1); batch.Ack(ctx) == nil {
				for _, entry := range batch.Entries {
					inGo.acknowledged[entry.Stream] = entry.Sequence
				}
				answered.Add(1)
			}
		}
	})
	var printed strings.Builder
	consume := func() *clitest.Process { return s.CLI.Start(t, "listener", "consume", "command", "--server", s.url) }
	consumer := consume()

	// inFlow returns in the middle of a backlog's delivery.
	inFlow := func(progress func() int64) {
		before := progress()
		publish(10)
		require.Eventually(t, func() bool { return progress() > before }, patience, time.Millisecond)
		time.Sleep(time.Duration(random.IntN(10_000)) * time.Microsecond)
	}
	outage := func(begin func(*serveProcess) func()) {
		release := make(chan struct{})
		for waiting := true; waiting; {
			publish(3)
			select {
			case held <- release:
				waiting = false
			case <-time.After(time.Second):
			}
		}
		before, mend := answered.Load(), begin(s)
		close(release)
		publish(3)
		time.Sleep(time.Duration(500+random.IntN(1000)) * time.Millisecond) // the length of the fault
		assert.Equal(t, before, answered.Load(), "an ack was answered that the database cannot have stored")
		mend()
	}
	killServer := func() {
		inFlow(answered.Load)
		require.NotContains(t, kill(t, s.process).Stderr, token)
		s.run(t)
	}
	killConsumer := func() {
		inFlow(func() int64 { return int64(len(consumer.Stdout())) })
		printed.WriteString(kill(t, consumer).Stdout)
		consumer = consume()
	}
	faults := []func(){killServer, killServer, killServer, killConsumer, killConsumer, func() { outage(away) }, func() { outage(full) }}
	for range *faultRounds {
		for _, i := range random.Perm(len(faults)) {
			faults[i]()
		}
	}

	publish(1)
	require.Eventually(t, func() bool {
		for info, err := range s.List(ctx) {
			if err != nil || info.Status.Checkpoint < chain.Height()-1 {
				return false
			}
		}
		return true
	}, patience, 20*time.Millisecond)
	cancel()
	consuming.Wait()
	require.Equal(t, published, inGo.seen)
	t.Logf("of %d batches, %d had no answer to their ack", received.Load(), received.Load()-answered.Load())

	// The command's acks are not seen, but whatever it printed before its last batch had one.
	printed.WriteString(consumer.Stop(t).Stdout)
	byCommand := newLedger()
	var fresh []client.Entry
	for line := range strings.Lines(printed.String()) {
		var entry client.Entry
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		if entry.Sequence > byCommand.seen[entry.Stream] {
			fresh = append(fresh, entry)
		}
		if byCommand.receive(t, entry); len(fresh) > batchSize {
			byCommand.acknowledged[fresh[0].Stream], fresh = fresh[0].Sequence, fresh[1:]
		}
	}
	require.Equal(t, published, byCommand.seen)
}

func testPausedOwner(t *testing.T, db string) {
	chain := simchain.New(t, simchain.Options{})
	chain.Advance(3)
	chain.Publish("a/x", "1", "2", "3", "4")
	chain.Advance(1)
	first, second := startServe(t, chain, db), startServe(t, chain, db)
	_, err := first.Create(t.Context(), listener.Definition{
		Name: "l", Filters: prefix("a/"), Options: listener.Options{BatchSize: 1, AckTimeout: listener.Duration(time.Hour)},
	})
	require.NoError(t, err)
	old := subscribe(t, first.url, token)
	stale := old.expect(1, "1")
	heir := subscribe(t, second.url, token)

	first.process.Signal(t, syscall.SIGSTOP)
	heir.take("1 2 3")
	first.process.Signal(t, syscall.SIGCONT)
	require.ErrorIs(t, old.answer("ack", stale), listener.ErrStale)

	kill(t, second.process)
	old.take("4") // and not 2, where that ack would have left the checkpoint
}
