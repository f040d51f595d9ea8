package types

// Events wake followers. They are outside consensus and carry no values, so
// nothing in them can be trusted.
const (
	// EventTypePublish is emitted in the transaction or hook that publishes.
	EventTypePublish = "vstream_publish"
	// EventTypeCell is emitted for each stream of a flush, the journal excepted.
	EventTypeCell = "vstream_cell"

	AttributeStream        = "stream"
	AttributeFirstSequence = "first_sequence"
	AttributeSequence      = "sequence"
	// AttributeEndState holds the name of an [EndState], such as END_STATE_OPEN.
	AttributeEndState = "end_state"
	// AttributeDigest holds the digest at the sequence, in hex. Only cell events have it.
	AttributeDigest = "digest"
	// AttributeJournalSequence names the flush's journal entry. Only cell events have it.
	AttributeJournalSequence = "journal_sequence"
)
