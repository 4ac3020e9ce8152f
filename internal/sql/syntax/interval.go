package syntax

import (
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"serac/internal/base/eventtime"
)

var timeUnits = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Microsecond: "us microsecond", time.Millisecond: "ms milli millisecond", time.Second: "s sec second",
		time.Minute: "m min minute", time.Hour: "h hr hour", 24 * time.Hour: "d day", 7 * 24 * time.Hour: "w week",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = unit
			if len(name) > 2 {
				units[name+"s"] = unit
			}
		}
	}
	return units
}()

// ParseDuration reads a length of time such as "5 s", "100ms" or "1 hour 30 minutes".
func ParseDuration(text string) (time.Duration, error) {
	rest, negative := strings.CutPrefix(strings.ToLower(strings.TrimSpace(text)), "-")
	nanoseconds := new(big.Rat)
	for first := true; first || rest != ""; first = false {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		amount, valid := new(big.Rat).SetString(rest[:len(rest)-len(afterNumber)])
		afterNumber = strings.TrimSpace(afterNumber)
		rest = strings.TrimLeft(afterNumber, "abcdefghijklmnopqrstuvwxyz")
		name := afterNumber[:len(afterNumber)-len(rest)]
		rest = strings.TrimSpace(rest)
		if strings.HasPrefix(name, "month") || strings.HasPrefix(name, "year") {
			return 0, errors.New(noFixedLength)
		}
		if !valid || timeUnits[name] == 0 {
			return 0, fmt.Errorf("%q is not a length of time such as '500 ms', '5 s', '1 min', '2 h' or '1 d'", text)
		}
		nanoseconds.Add(nanoseconds, amount.Mul(amount, big.NewRat(int64(timeUnits[name]), 1)))
	}
	if !nanoseconds.IsInt() || !nanoseconds.Num().IsInt64() || nanoseconds.Num().Int64()%1000 != 0 {
		return 0, fmt.Errorf("%q must be whole microseconds, and under 292 years", text)
	}
	if negative {
		nanoseconds.Neg(nanoseconds)
	}
	return time.Duration(nanoseconds.Num().Int64()), nil
}

const noFixedLength = "months and years have no fixed length; use days"

// length is an interval of whole months, or else of a fixed time.
type length struct {
	at     Pos
	months int64
	fixed  time.Duration
}

func (l length) micros() int64 { return l.months*eventtime.Month + l.fixed.Microseconds() }

func (l length) String() string {
	if l.months != 0 {
		return fmt.Sprint(l.months, " months")
	}
	return l.fixed.String()
}

var (
	calendarLength = regexp.MustCompile(`(?i)^\s*(\S+?)\s*(month|quarter|year)s?\s*$`)
	monthsIn       = map[string]int64{"month": 1, "quarter": 3, "year": 12}
)

const mostMonths = 100 * 12

// interval reads a length that is fixed.
func (p *parser) interval() time.Duration {
	l := p.length()
	if l.months != 0 {
		p.fail(l.at, "%s", noFixedLength)
	}
	return l.fixed
}

// length reads INTERVAL '10' SECOND, INTERVAL 10 SECONDS or INTERVAL '10 seconds'.
func (p *parser) length() length {
	start, sign := p.pos(), int64(1)
	if p.accept("-") {
		sign = -1
	}
	if !p.accept("INTERVAL") {
		p.expected("an interval such as INTERVAL '10' SECOND")
	}
	if p.accept("-") {
		sign = -sign
	}
	at := p.pos()
	if kind := p.peek(0).kind; kind != stringToken && kind != numberToken {
		p.expected("a number such as '10'")
	}
	text := p.next().value
	if p.peek(0).kind == wordToken {
		text += " " + p.next().value
		if p.accept("(") { // Flink's SECOND(3)
			p.integer("a precision", 0, 9)
			p.expect(")")
		}
	}
	if parts := calendarLength.FindStringSubmatch(text); parts != nil {
		n, err := strconv.ParseInt(parts[1], 10, 32)
		months := sign * n * monthsIn[strings.ToLower(parts[2])]
		if err != nil || max(months, -months) > mostMonths {
			p.fail(at, "months, quarters and years must be whole, and at most %d years", mostMonths/12)
		}
		return length{at: at, months: months}
	}
	fixed, err := ParseDuration(text)
	if err != nil {
		p.fail(at, "%v", err)
	}
	return length{at: start, fixed: time.Duration(sign) * fixed}
}
