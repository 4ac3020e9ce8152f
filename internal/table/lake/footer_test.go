package lake

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzCutBoundsStillBound(f *testing.F) {
	for _, seed := range []string{"", "abc", "abcdef", "ab\U0010FFFF\U0010FFFFz", "\U0010FFFF\U0010FFFF\U0010FFFF\U0010FFFF", "ab\uD7FFz",
		"a長\xe9\x95", "\xff\xff\xff\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, v := range []Value{text, []byte(text)} {
			lower, upper := cutLower(v, 3), cutUpper(v, 3)
			order, _ := compareValues(lower, v)
			require.LessOrEqual(t, order, 0)
			order, _ = compareValues(upper, v)
			require.GreaterOrEqual(t, order, 0)
			for _, bound := range []Value{lower, upper} {
				if text, ok := bound.(string); ok {
					require.True(t, utf8.ValidString(text))
					require.LessOrEqual(t, utf8.RuneCountInString(text), 3)
				}
			}
		}
	})
}
