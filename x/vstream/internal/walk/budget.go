package walk

import "sync"

// leastShare is the part of a budget that a backlog has however many others there are.
const leastShare = 1024

// Budget is the memory for cells that all of a reader's backlogs share. Nobody waits for
// it, since a loop that holds some may itself be waiting for another stream. A backlog that
// gets less holds less, and fetches more often.
type Budget struct {
	total int

	mu           sync.Mutex
	held, shares int
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int) *Budget { return &Budget{total: bytes} }

// fair returns what each backlog may have now.
func (b *Budget) fair() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total / min(max(b.shares, 1), leastShare)
}

// share is one backlog's part of a budget.
type share struct {
	budget *Budget
	held   int
}

func (b *Budget) join() *share {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shares++
	return &share{budget: b}
}

// hold replaces what the share holds by up to so many bytes, and returns how many it got.
func (s *share) hold(bytes int) int {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= s.held
	s.held = min(bytes, max(min(b.total/b.shares, b.total-b.held), b.total/leastShare))
	b.held += s.held
	return s.held
}

func (s *share) leave() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held, b.shares = b.held-s.held, b.shares-1
}
