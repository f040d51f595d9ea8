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
package client
