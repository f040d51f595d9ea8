package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/vstream-zone/vstream/x/vstream/client/publish"
	"github.com/vstream-zone/vstream/x/vstream/types"
)

// maxBadLines is how many a dry run lists before it stops.
const maxBadLines = 20

// publishRun copies lines to a writer, and keeps track of how far it has got.
type publishRun struct {
	*publishOptions
	cmd       *cobra.Command
	publisher *publish.Publisher
	parser    manyParser
	out       *publish.Writer
	name      string // of the only stream, without --many

	mu      sync.Mutex
	numbers []int // the line of each group, from the last that is known to be committed
	dropped int   // groups before those
}

func (r *publishRun) copy(input io.Reader) error {
	ctx := r.cmd.Context()
	params, err := r.publisher.Params(ctx)
	if err != nil {
		return err
	}
	r.lines.maxBytes, r.lines.limited, r.lines.binaryAdvice = int(params.MaxValueBytes), "the chain's limit for a value", "with --hex or --base64"
	if r.many {
		r.lines.maxBytes, r.lines.limited, r.lines.binaryAdvice = maxManyLine, "the limit for a line", `as "value_base64"`
	}
	if r.many && r.writer.FirstSequence == 0 {
		r.writer.OnStart = func(height int64) {
			fmt.Fprintf(r.cmd.ErrOrStderr(), "If this run is killed, give the same input again with --after-height %d\n", height)
		}
	}
	if r.out, err = r.publisher.NewWriter(ctx, r.writer); err != nil {
		return err
	}

	// The writer may fail while the input is quiet, and a read cannot be interrupted.
	var inputErr error
	fed := make(chan error, 1)
	go func() { fed <- r.feed(ctx, input) }()
	select {
	case inputErr = <-fed:
	case <-r.out.Done():
	}
	if err := cmp.Or(r.out.Close(), inputErr); err != nil {
		return r.explain(err)
	}
	return r.summarize(ctx)
}

// feed writes the input up to its first bad line. A dry run goes on, to list them all.
func (r *publishRun) feed(ctx context.Context, input io.Reader) error {
	var (
		problems []error
		held     *line // with --finish or --fail, a line waits until it is known whether it is the last
	)
	passes := func(err error) bool {
		if err != nil {
			problems = append(problems, err)
		}
		return err == nil || r.writer.DryRun && errors.As(err, new(badLine)) && len(problems) < maxBadLines
	}
	for l, err := range r.lines.scan(input) {
		if held != nil && !passes(r.write(ctx, *held, types.EndStateOpen)) {
			break
		}
		if held = nil; err == nil && (r.finish || r.fail) {
			held = &l
		} else if err == nil {
			err = r.write(ctx, l, types.EndStateOpen)
		}
		if !passes(err) {
			break
		}
	}
	switch {
	case len(problems) > 0:
		return errors.Join(problems...)
	case r.parent != "" && len(r.numbers) == 0:
		return errors.New("a fork needs at least one value that does not end the stream")
	case !r.finish && !r.fail:
		return nil
	case held == nil:
		return errors.New("the input has no line to end the stream with")
	case r.finish:
		return r.write(ctx, *held, types.EndStateFinished)
	}
	return r.write(ctx, *held, types.EndStateFailed)
}

func (r *publishRun) write(ctx context.Context, l line, kind types.EndState) (err error) {
	entries := []publish.Entry{{Name: r.name, Value: l.text, Kind: kind}}
	if r.many {
		if entries, err = r.parser.parse(l.text, r.publisher.Address()); err != nil {
			return badLine{l.number, err}
		}
	} else if len(r.numbers) == 0 {
		entries[0].Parent, entries[0].ParentSequence = r.parent, r.parentSequence
	}
	for _, e := range entries {
		// The reason for a failure is not a value.
		if r.json && e.Kind != types.EndStateFailed && (!json.Valid(e.Value) || !utf8.Valid(e.Value)) {
			return badLine{l.number, fmt.Errorf("has a value that is not JSON: %.40q; each must be a whole JSON text on one line", e.Value)}
		}
	}

	progress := r.out.Progress()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.out.Write(ctx, entries...); err != nil {
		return badLine{l.number, fmt.Errorf("is refused: %w", err)}
	}
	committed := max(progress.Groups-1-r.dropped, 0)
	r.numbers, r.dropped = append(r.numbers[committed:], l.number), r.dropped+committed
	return nil
}

// lineOf returns the line of a group that is the last committed one, or later.
func (r *publishRun) lineOf(group int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.numbers[group-1-r.dropped]
}

func (r *publishRun) summarize(ctx context.Context) error {
	progress, out := r.out.Progress(), json.NewEncoder(r.cmd.OutOrStdout())
	if r.many || r.writer.DryRun {
		return out.Encode(struct {
			DryRun       bool   `json:"dry_run,omitempty"`
			Streams      int    `json:"streams"`
			Values       int    `json:"values"`
			Skipped      int    `json:"skipped"`
			Transactions int    `json:"transactions"`
			Gas          uint64 `json:"gas"`
			Fees         string `json:"fees"`
		}{r.writer.DryRun, progress.Streams, progress.Values, progress.Skipped, progress.Transactions, progress.Gas, progress.Fees.String()})
	}
	sequence := r.out.Sequence(r.name)
	if progress.Values == 0 { // so the writer never looked
		stream, err := r.publisher.Open(ctx, r.name)
		if first := r.writer.FirstSequence; first > 0 && err == nil {
			stream, err = r.publisher.Resume(ctx, r.name, first)
		}
		if err != nil {
			return err
		}
		sequence = stream.Sequence()
	}
	return out.Encode(struct {
		Stream   string `json:"stream"`
		Sequence uint64 `json:"sequence"`
		Values   int    `json:"values"`
	}{r.publisher.Address() + "/" + r.name, sequence, progress.Values})
}

// explain adds to an error how far the run got, and how to go on.
func (r *publishRun) explain(err error) error {
	if refused, ok := errors.AsType[*publish.GroupError](err); ok {
		err = badLine{r.lineOf(refused.Group), fmt.Errorf("is refused: %w", refused.Err)}
	} else if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: %w", err)
	}
	progress, id := r.out.Progress(), r.publisher.Address()+"/"+r.name
	sequence, report := r.out.Sequence(r.name), "No line is known to be published."
	switch {
	case r.writer.DryRun, progress.Values == 0 && !errors.Is(err, publish.ErrUnknownOutcome):
		return fmt.Errorf("%w\nNothing was published", err)
	case progress.Values == 0 && r.parent != "":
		return fmt.Errorf("%w\nLook whether %s exists before you try again", err, id)
	case progress.Values == 0:
	case !r.many:
		report = fmt.Sprintf("Published through line %d, which is sequence %d of %s.", r.lineOf(progress.Groups), sequence, id)
	case progress.Later == 0:
		report = fmt.Sprintf("Published through line %d.", r.lineOf(progress.Groups))
	case progress.Groups == 0:
		report = fmt.Sprintf("Published %d lines, but not the first.", progress.Later)
	default:
		report = fmt.Sprintf("Published through line %d, and %d later lines.", r.lineOf(progress.Groups), progress.Later)
	}

	advice := fmt.Sprint("--first-sequence ", cmp.Or(r.writer.FirstSequence, sequence-uint64(progress.Values)+1))
	switch {
	case errors.Is(err, publish.ErrConflict):
		return fmt.Errorf("%w\n%s Stop the other publisher before you go on", err, report)
	case r.parent != "":
		advice += " in place of --fork"
	case r.many && r.writer.FirstSequence == 0, r.writer.AfterHeight > 0:
		advice = fmt.Sprint("--after-height ", progress.Height)
	}
	return fmt.Errorf("%w\n%s To go on without repeats, give the same input again with %s", err, report, advice)
}
