package listenerrpc

import "github.com/vstream-zone/vstream/x/vstream/client/listener"

func definitionFields(d *listener.Definition) []field {
	return []field{
		{name: "name", into: &d.Name},
		{name: "filters", into: &d.Filters},
		{name: "from_height", into: &d.FromHeight, optional: true},
		{name: "from_next", into: &d.FromNext, optional: true},
		{name: "since", into: &d.Since, optional: true},
		{name: "after", into: entryFields(&d.After), optional: true},
		optionsField(&d.Options, new(listener.OptionsUpdate)),
	}
}

func updateFields(u *listener.Update) []field {
	var height int64
	return []field{
		{name: "filters", into: &u.Filters, optional: true},
		optionsField(new(listener.Options), &u.Options),
		{name: "reset", into: &height, optional: true, given: func() { u.Reset = &height }},
	}
}

// optionsField reads options, and points an update at those that are given.
func optionsField(o *listener.Options, u *listener.OptionsUpdate) field {
	return field{name: "options", optional: true, into: []field{
		option("batch_size", &o.BatchSize, &u.BatchSize, true),
		option("ack_timeout", &o.AckTimeout, &u.AckTimeout, true),
		option("on_gap", &o.OnGap, &u.OnGap, false),
		option("max_deliveries", &o.MaxDeliveries, &u.MaxDeliveries, false),
		option("retry_delay", &o.RetryDelay, &u.RetryDelay, true),
		option("max_retry_delay", &o.MaxRetryDelay, &u.MaxRetryDelay, true),
		option("window", &o.Window, &u.Window, true),
		option("partitions", &o.Partitions, &u.Partitions, true),
		{name: "webhook", into: []field{{name: "url", into: &o.Webhook.URL}}, optional: true, given: func() { u.Webhook = &o.Webhook }},
	}}
}

func option[T any](name string, value *T, update **T, positive bool) field {
	return field{name: name, into: value, optional: true, positive: positive, given: func() { *update = value }}
}

func entryFields(entry *listener.EntryID) []field {
	return []field{{name: "stream", into: &entry.Stream}, {name: "sequence", into: &entry.Sequence}}
}

func tokenFields(t *listener.Token) []field {
	return []field{
		{name: "name", into: &t.Name},
		{name: "role", into: &t.Role},
		{name: "listeners", into: &t.Listeners, optional: true},
		{name: "prefixes", into: &t.Prefixes, optional: true},
	}
}

func pageField(after any, limit *int) field {
	return field{name: "page", optional: true, into: []field{
		{name: "after", into: after, optional: true},
		{name: "limit", into: limit, optional: true, positive: true, most: maxPage},
	}}
}
