package mysql

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
)

// gtid names a transaction: by a source and a tag in MySQL, and by a domain and a server in MariaDB.
type gtid struct {
	source         uuid.UUID
	tag            gomysql.Tag
	maria          bool
	domain, server uint32
	number         uint64
}

// gtids is a set of transactions. MySQL lists them all, and MariaDB has the last of each domain.
type gtids struct {
	listed gomysql.MysqlGTIDSet
	last   map[uint32]gtid
}

func parseGTIDs(text string) (*gtids, error) {
	s := &gtids{gomysql.NewMysqlGTIDSet(), map[uint32]gtid{}}
	if text == "" || strings.Contains(text, ":") {
		return s, s.listed.Update(text)
	}
	for part := range strings.SplitSeq(text, ",") {
		g := gtid{maria: true}
		if _, err := fmt.Sscanf(strings.TrimSpace(part), "%d-%d-%d", &g.domain, &g.server, &g.number); err != nil {
			return nil, fmt.Errorf("%q is no GTID: %w", part, err)
		}
		s.add(g)
	}
	return s, nil
}

func (s *gtids) add(g gtid) {
	if g.maria {
		s.last[g.domain] = g
		return
	}
	number, runs := int64(g.number), s.listed[g.source][g.tag]
	switch {
	case len(runs) > 0 && runs[len(runs)-1].Stop == number:
		runs[len(runs)-1].Stop++
	default:
		s.listed.AddGTIDWithTag(g.source, g.tag, number)
	}
}

// has is false of a nil set.
func (s *gtids) has(g gtid) bool {
	if s == nil {
		return false
	}
	if g.maria {
		return g.number <= s.last[g.domain].number
	}
	number := int64(g.number)
	return slices.ContainsFunc(s.listed[g.source][g.tag], func(run gomysql.Interval) bool { return run.Start <= number && number < run.Stop })
}

// covers is true of a nil other.
func (s *gtids) covers(other *gtids) bool {
	if other == nil {
		return true
	}
	for _, g := range other.last {
		if !s.has(g) {
			return false
		}
	}
	return s.listed.Contain(&other.listed)
}

func (s *gtids) String() string {
	if len(s.last) == 0 {
		return s.listed.String()
	}
	var parts []string
	for _, domain := range slices.Sorted(maps.Keys(s.last)) {
		parts = append(parts, fmt.Sprintf("%d-%d-%d", domain, s.last[domain].server, s.last[domain].number))
	}
	return strings.Join(parts, ",")
}

func (s *gtids) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s *gtids) UnmarshalText(text []byte) error {
	parsed, err := parseGTIDs(string(text))
	if err == nil {
		*s = *parsed
	}
	return err
}

// place is a byte of one server's log.
type place struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
}

// before compares the files by their numbers, which may grow by a digit.
func (p place) before(other place) bool {
	if p.File == other.File {
		return p.Offset < other.Offset
	}
	return len(p.File) < len(other.File) || len(p.File) == len(other.File) && p.File < other.File
}
