package decode

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABrokenRecordEndsWhereTheNextMustBegin(t *testing.T) {
	for _, first := range []string{`{"id":1,`, `{"id":1,"a":{"b":1,`, `{"id":1,"tags":["a",`, `{"id":1,"a":`, `oops {`} {
		var records []string
		var at Document
		for text := []byte("[]\n" + first + "\n{\"id\":2}\n{\"id\":3}\n{\"l\":[\n{},\n{}]}"); len(text) > 0; {
			start, end := at.Next(text)
			require.Greater(t, end, start, first)
			records, text = append(records, strings.TrimSpace(string(text[start:end]))), text[end:]
		}
		require.Equal(t, []string{first, `{"id":2}`, `{"id":3}`, "{\"l\":[\n{},\n{}]}"}, records)
	}
}
