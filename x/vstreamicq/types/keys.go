// Package types holds the messages of x/vstreamicq and its pure rules: the checks on a
// request, the deadline, and how entries hash from one cursor to the next.
package types

const (
	// ModuleName names the module, its account and the codespace of its errors.
	ModuleName = "vstreamicq"
	// StoreKey names the store. The SDK refuses a name that starts with another store's.
	StoreKey = "icqvstream"
)

// Events tell relayers and owners of progress. Each has a query's ID, client and stream.
const (
	EventTypeRegister = "vstreamicq_register"
	// EventTypeDeliver covers all entries that one message delivered.
	EventTypeDeliver = "vstreamicq_deliver"
	// EventTypeEntry carries one entry of an account's query, and of the query only its ID.
	EventTypeEntry  = "vstreamicq_entry"
	EventTypeAnchor = "vstreamicq_anchor"
	EventTypeFund   = "vstreamicq_fund"
	EventTypeStall  = "vstreamicq_stall"
	EventTypeRetry  = "vstreamicq_retry"
	EventTypeClose  = "vstreamicq_close"

	AttributeQueryID  = "query_id"
	AttributeClientID = "client_id"
	AttributeStream   = "stream"
	AttributeOwner    = "owner"
	AttributeConsumer = "consumer"
	AttributeMode     = "mode"
	AttributeSequence = "sequence"
	AttributeCount    = "count"
	AttributeKind     = "kind"
	AttributeValue    = "value_base64"
	AttributeRelayer  = "relayer"
	AttributeAmount   = "amount"
	AttributeReason   = "reason"
	AttributeError    = "error"
	AttributeStatus   = "status"
)
