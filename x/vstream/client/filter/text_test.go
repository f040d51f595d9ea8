package filter

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestClausesAreUnderstood(t *testing.T) {
	for text, want := range map[string]Clause{
		"bid.price>=10":                    {"bid.price", ">=", []byte("10")},
		"\ufeffprice\u00a0>\u00a0-0.5\r\n": {"price", ">", []byte("-0.5")},
		" side == buy now ":                {"side", "==", []byte(`"buy now"`)},
		`id != "10"`:                       {"id", "!=", []byte(`"10"`)},
		`denom in ["a or b", 1]`:           {"denom", "in", []byte(`["a or b", 1]`)},
		`memo == "“salt” and \" pepper"`:   {"memo", "==", []byte(`"“salt” and \" pepper"`)},
		"code starts_with 04":              {"code", "starts_with", []byte(`"04"`)},
		"code starts_with 4":               {"code", "starts_with", []byte(`"4"`)},
		"memo exists":                      {"memo", "exists", nil},
		"fee == 100uatom":                  {"fee", "==", []byte(`"100uatom"`)},
		"ibc/27394F.denom == ibc/27394F":   {"ibc/27394F.denom", "==", []byte(`"ibc/27394F"`)},
		"@type == /cosmos.bank.v1.MsgSend": {"@type", "==", []byte(`"/cosmos.bank.v1.MsgSend"`)},
		"version == 1.2.3":                 {"version", "==", []byte(`"1.2.3"`)},
		"hash == q83v==":                   {"hash", "==", []byte(`"q83v=="`)},
		"città == Zürich":                  {"città", "==", []byte(`"Zürich"`)},
		"state == order_android":           {"state", "==", []byte(`"order_android"`)},
		"time >= 2026-01-02T15:04:05Z":     {"time", ">=", []byte(`"2026-01-02T15:04:05Z"`)},
		`\$.bids\[0] exists`:               {`\$.bids\[0]`, "exists", nil},
		`{"field":"a (b)","op":"exists"}`:  {"a (b)", "exists", nil},
	} {
		got, err := ParseClause(text)
		require.NoError(t, err, text)
		require.Equal(t, want, got)
	}
}

func TestClausesAreRefusedWithTheRightForm(t *testing.T) {
	for form, texts := range map[string][]string{
		"--where 'price > 5' --where 'price < 20'": {"price > 5 and price < 20", `price > "5" AND price < 20`, "a == x&&b == y", "memo exists and a > 1"},
		`side in ["buy", "sell"]`: {
			"side == buy or side == sell", `side == "buy" || side == "sell"`, "side == buy|sell", "side == buy,sell", "side == buy;", "side == not buy",
			"denom == u*", "denom starts_with u%", "a == x b == y", "a == x\nb", "side == $SIDE", "side == `buy`", "side == buy\u200b",
		},
		"such as 0.5, -3 or 1000": {
			"price >= .5", "price >= 1,000", `price >= "1,000"`, "price == 1,000", "price == 1.000.000", "price == 1 000", "price == 1_000", "price == +5", "price == 5.",
			"price == 007", "price == −5", "price == €5", "price > 5%", "price > 10k", "price > 0x10", "price > 5 USD", "price == 5 # five", "bid > ask", "a->b == c", "day > 01/02/2026",
		},
		"bids.0.price":          {"bids[0].price > 5", "$.price > 5", "bids.*.price > 5", `bid["price"] > 5`, `{"field":"$.price","op":">","value":5}`},
		"such as bid.price":     {"(price > 5)", `"price" > 5`, `"price > 5"`, "/bid/price > 5", "@.price > 5", "a+b > 5", "price*qty > 1000", "n%2 == 0", "pri\u200bce > 5", "", "price", "price ≥ 5", "not price > 5", "a inside [1]"},
		"straight double ones":  {"side == “buy”", "side == ‘buy’", "side in [“buy”]", "“side == buy”", "side == „buy“"},
		"own zone":              {"time >= 2026-01-02T15:04:05+01:00"},
		"true, false or null":   {"open == True", "memo != NULL", "memo == None"},
		"take double quotes":    {"a == 'x'", `a == "x`, "a in [x, y]"},
		"is not one of == != <": {"price = 1", "price => 1", "side = buy", "price <> 1", "price === 1"},
		"needs":                 {"price >", "a in 1,2", "a in (x)"},
		"is not":                {"{", "a == \xff"},
	} {
		for _, text := range texts {
			_, err := ParseClause(text)
			require.ErrorIs(t, err, ErrInvalid, text)
			require.ErrorContains(t, err, form, text)
		}
	}
}

func TestMistakesAreRefusedOnlyInNewFilters(t *testing.T) {
	mistaken := loadCases(t).Mistaken
	require.NotEmpty(t, mistaken)
	for _, c := range mistaken {
		filters, err := Parse([]byte(c.Filters))
		require.NoError(t, err)
		_, err = Compile(filters...)
		require.NoError(t, err, c.Filters)
		_, err = CompileStrict(filters...)
		require.ErrorIs(t, err, ErrInvalid, c.Filters)
		require.ErrorContains(t, err, c.Reason, c.Filters)
	}
	_, err := CompileStrict(Filter{Prefixes: []string{"Market1Transfers/", "Oracle", "cosmos1h090xtap5fuzuzzz53v99pre7rfst67z57wswa/Orders"}})
	require.NoError(t, err, "a module's namespace and a stream's name may have capitals")
}
