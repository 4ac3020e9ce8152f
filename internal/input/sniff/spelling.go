package sniff

import (
	"maps"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// Spelling is what some files settled about a column. Later files may leave it open, or
// alone suggest the opposite: 1.234 is a whole number where 1,5 came before.
type Spelling struct {
	Decimal byte   `json:",omitempty"`
	Pattern string `json:",omitempty"`
}

// Spellings returns Options.Settled, with what these files add to it.
func (s *Survey) Spellings() map[string]Spelling {
	settled := map[string]Spelling{}
	maps.Copy(settled, s.opts.Settled)
	for _, c := range s.Columns {
		if found := (Spelling{c.Kind.DecimalMark(), c.Kind.Pattern}); found.Decimal != 0 || dayOrder(found.Pattern) != 0 {
			settled[strings.ToLower(c.Path)] = found
		}
	}
	return settled
}

// settled is empty where the user has said otherwise.
func (s *Survey) settled(c *Column) Spelling {
	spelling := s.opts.Settled[strings.ToLower(c.Path)]
	if s.opts.Decimal != 0 {
		spelling.Decimal = 0
	}
	if s.opts.TimeFormat != "" {
		spelling.Pattern = ""
	}
	return spelling
}

func (sp Spelling) allows(k *Kind) bool {
	mark := k.DecimalMark()
	return (mark == 0 || sp.Decimal == 0 || mark == sp.Decimal) && dayOrder(k.Pattern)*dayOrder(sp.Pattern) >= 0
}

// DecimalMark is 0 for a kind that takes no side, such as plain integers.
func (k *Kind) DecimalMark() byte {
	if k.Decimal == 0 && k.Type != nil && k.Type.ID() == arrow.FLOAT64 {
		return '.'
	}
	return k.Decimal
}

// dayOrder is 1 for the likes of 31/01/2026, -1 for 01/31/2026, and 0 where there is no doubt.
func dayOrder(pattern string) int {
	switch {
	case strings.HasPrefix(pattern, "%m"):
		return -1
	case strings.HasPrefix(pattern, "%d") && strings.Contains(pattern, "%m"):
		return 1
	}
	return 0
}
