package sniff

import (
	"context"
	"encoding/hex"
	"errors"
	"sync"

	"serac/internal/input/decode"
	"serac/internal/sql/duck"
)

// timeFunction names the SQL function that gives the microseconds of a time in a kind's spelling. With _zoned
// after that name, it gives 1 if the time has a zone. It is the parser that found the kind, since DuckDB's own reads fewer spellings.
func (k *Kind) timeFunction() string { return "serac_time_" + hex.EncodeToString([]byte(k.Pattern)) }

var registering sync.Mutex

func (k *Kind) registerTime(ctx context.Context, conn *duck.Conn) error {
	registering.Lock()
	defer registering.Unlock()
	if _, err := conn.Describe(ctx, "SELECT "+k.timeFunction()+"(''::BLOB)"); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	format := timeFormat(k.Pattern)
	return errors.Join(conn.DB().RegisterBytes(k.timeFunction(), func(text []byte) int64 {
		t, _ := format.Parse(text) // the survey has seen every value
		return t.Micros
	}), conn.DB().RegisterBytes(k.timeFunction()+"_zoned", func(text []byte) int64 {
		if t, _ := format.Parse(text); t.Zoned {
			return 1
		}
		return 0
	}))
}

func timeFormat(pattern string) (format decode.TimeFormat) {
	if pattern != "" {
		format, _ = decode.ParseTimeFormat(pattern) // Options.Check has seen the user's
	}
	return format
}
