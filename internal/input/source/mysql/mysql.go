// Package mysql is the connector that copies the tables of a MySQL or MariaDB database, and then follows its binlog by GTID.
//
// Each table has the set of transactions that its copy is known to have seen, and takes only the others from the log. Rows are
// logged without their columns' names, so a table's definition holds from that set up to the next statement that names the table.
// Unless that is plainly harmless, the table takes no more changes until it has been copied again, under a new definition.
package mysql

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

const serverIDOption = "server-id"

// Connector is 'mysql-cdc'.
type Connector struct{ replication.Database }

// Kind describes it.
func (Connector) Kind() connector.Kind { return replication.KindOf("mysql-cdc") }

// New implements connector.Connector.
func (Connector) New(s *connector.Settings) connector.Source {
	return &source{Options: replication.NewOptions(s, "mysql", "mariadb"), ids: anyID}
}

type source struct {
	*replication.Options
	ids idRange
}

// idRange has the ids that a reader may give the server as its own.
type idRange struct{ low, high uint32 }

// anyID is above those that people give their servers.
var anyID = idRange{1 << 30, math.MaxInt32}

func (r idRange) pick() uint32 { return r.low + rand.Uint32N(r.high-r.low+1) }

// head is a position's.
type head struct {
	replication.Head
	ServerID uint32 `json:"server_id"`
	// Begun says that GTIDs holds, although it may be empty. It has the transactions that are not to be read again.
	Begun bool   `json:"begun,omitempty"`
	GTIDs string `json:"gtids,omitempty"`
	// Place is where they end in one server's files. It serves only to measure the lag.
	Place place `json:"place,omitzero"`
	// Prepared names the tables that each XA transaction in doubt has written. The map never changes.
	Prepared map[string][]string `json:"prepared,omitempty"`
	// Copied says that the first copy has ended.
	Copied bool `json:"copied,omitempty"`
}

func (s *source) Parsers() connector.Parsers {
	parsers := s.Options.Parsers()
	parsers[serverIDOption] = s.parseIDs
	parsers["server-time-zone"] = func(string) error { return nil } // a TIMESTAMP is logged in UTC, and copied so
	return parsers
}

func (s *source) parseIDs(v string) error {
	first, last, isRange := strings.Cut(v, "-")
	if !isRange {
		last = first
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 32)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 32)
	if lowErr != nil || highErr != nil || low == 0 || high < low {
		return errors.New("use a number from 1 to 4294967295 that no server or replica has, or a range such as '5400-5404'")
	}
	s.ids = idRange{uint32(low), uint32(high)}
	return nil
}

func (s *source) Check() error {
	if err := s.Options.Check(); err != nil {
		return err
	}
	if s.Database() == "" {
		return &connector.OptionError{Option: "connector", Message: "name the database, at the end of the address " +
			"(mysql://user@host/database) or with 'database-name'"}
	}
	if _, err := s.security(); err != nil {
		return s.OptionError(replication.URLOption, err.Error())
	}
	return nil
}

// stored decodes a position, and gives it a server id if it has none that the options allow.
func (s *source) stored(at *connector.Position) (head, []*table, error) {
	h, err := connector.HeadOf[head](at)
	if err != nil {
		return head{}, nil, err
	}
	if h.ServerID < s.ids.low || h.ServerID > s.ids.high {
		h.ServerID = s.ids.pick()
	}
	tables, _, err := connector.ListOf[*table](at)
	for number, t := range tables {
		t.number = number
	}
	return *h, tables, err
}

func (s *source) Probe(ctx context.Context) error {
	_, err := s.Survey(ctx, new(connector.Position).WithHead([]byte("{}")))
	return err
}

func (s *source) Reachable(ctx context.Context, from, _ *connector.Position) error {
	_, err := s.Survey(ctx, from)
	return err
}

// Remove has nothing to drop.
func (s *source) Remove(context.Context, *connector.Position) ([]string, error) { return nil, nil }

// Restart implements connector.Restarter.
func (Connector) Restart(at *connector.Position) (*connector.Position, error) {
	h, err := connector.HeadOf[head](at)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(head{Head: h.Head, ServerID: h.ServerID})
	return at.WithHead(text), err
}

func (s *source) Open(ctx context.Context, at *connector.Position) (connector.Reader, error) {
	h, tables, err := s.stored(at)
	if err == nil && s.Shadow != nil { // it starts anew, with the other's names for the tables
		h = head{Head: h.Head, ServerID: anyID.pick()}
		_, tables, err = s.stored(s.Shadow.Of)
	}
	if err != nil {
		return nil, err
	}
	r := &reader{Feed: replication.NewFeed(s.Options, at, h, h.Changes), source: s, head: h, tables: tables}
	r.prepared, r.doubted = preparedOf(h.Prepared), map[*table]*gtids{}
	if r.read, err = parseGTIDs(h.GTIDs); err != nil {
		return nil, err
	}
	r.Run(ctx, r.session)
	return r.Feed, nil
}
