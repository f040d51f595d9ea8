// Package client reads vstream streams without trusting the nodes that serve them.
//
// Trust starts from one header, the [TrustRoot], which must come from outside those
// nodes. Later headers are verified from it by CometBFT's light-client rules, a
// stream's newest cell is proved against a header, and older cells are checked
// against that cell's running digest. Events and polling only say when to look.
//
// There are four ways to read:
//
//   - [Client.Latest] returns the newest entry, and [Client.Snapshot] those of several streams at one height.
//   - [Client.Updates] follows whole states, skipping those that are already outdated.
//   - [Client.Since] follows every entry after a [Cursor], in order.
//   - [Client.History] goes back, newest first.
//
// With a stream server, [Client.Subscribe] follows all the streams that match some filters.
//
// Iterators do nothing until ranged over, and end after their first error. A stream's
// Finish or Fail arrives as its last entry, never as an error. The followers, Updates
// and Since, outlast any outage; the other reads give up after [Config.Timeout].
//
// A proof shows that a value was published, not that nothing newer was. Sources can
// withhold new blocks: use several, and set [Config.MaxAge] where age matters.
//
// # Many streams
//
// Use one client for all streams. What it downloads follows them, and not the rest of the
// chain. A server's long poll reports only the followed streams, or all if those are over
// 1,000. A node announces each header on a WebSocket, and is then asked for their heads. One
// poll a second makes up for lost events, and once a minute every stream is proved anyway, in
// case the sources hide a change.
//
// Proofs and heads that are wanted at one time share a request: 100 proofs to a server, 10 to
// a node, or 1,000 heads. A source gets at most 16 requests at once, beside the long poll and
// subscriptions. A server's backlog comes in pages of about 256 KiB, or 1 MiB of large cells,
// up to eight of them ahead.
//
// # Sources that fail
//
// A source that is down or hangs rests for half a second, doubling to 30 seconds. One that
// took over a second is asked last for up to 5 minutes, unless it is two blocks ahead. One that
// is behind is passed over for the head, and still asked for history.
package client
