// Package postgres is the connector that copies a PostgreSQL database's tables, and then follows its log through pgoutput.
//
// Each table is copied under a snapshot of its own, taken after the slot was made. A logged transaction
// is applied to a table only if that snapshot did not see it. The log has no DDL, so the catalog is
// compared with what is known of each table, and a table is copied again unless its rows cannot have changed.
package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pglogrepl"

	"serac/internal/input/connector"
	"serac/internal/input/replication"
)

const (
	slotOption        = "slot.name"
	publicationOption = "publication.name"
)

// Connector is 'postgres-cdc'.
type Connector struct{ replication.Database }

// Kind describes it.
func (Connector) Kind() connector.Kind { return replication.KindOf("postgres-cdc") }

// New implements connector.Connector.
func (Connector) New(s *connector.Settings) connector.Source {
	return &source{replication.NewOptions(s, "postgresql", "postgres")}
}

type source struct{ *replication.Options }

// head is a position's.
type head struct {
	replication.Head
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
	// Borrowed says that the publication is the user's, and is never changed.
	Borrowed bool `json:"borrowed,omitempty"`
	// LSN is where the log goes on, or 0 before the slot is made.
	LSN pglogrepl.LSN `json:"lsn,omitempty"`
	// Copied says that the first copy has ended.
	Copied bool `json:"copied,omitempty"`
}

func (s *source) Parsers() connector.Parsers {
	parsers := s.Options.Parsers()
	parsers[replication.SchemaOption] = s.ParseSchemas
	parsers[slotOption] = func(v string) error {
		if v == "" || len(v) > 63 || notInSlotName.MatchString(v) {
			return errors.New("use up to 63 small letters, digits and underscores")
		}
		return nil
	}
	parsers[publicationOption] = func(string) error { return nil }
	parsers["decoding.plugin.name"] = func(v string) error {
		if !strings.EqualFold(v, "pgoutput") {
			return errors.New("use 'pgoutput', which every server has")
		}
		return nil
	}
	return parsers
}

func (s *source) Check() error {
	if err := s.Options.Check(); err != nil {
		return err
	}
	if _, err := s.config(); err != nil {
		return s.OptionError(replication.URLOption, s.Hide(err))
	}
	return nil
}

// stored decodes a position, and names the slot and the publication if it has none yet.
func (s *source) stored(at *connector.Position) (head, []*table, error) {
	h, err := connector.HeadOf[head](at)
	if err != nil {
		return head{}, nil, err
	}
	switch wanted := s.Options.Options[slotOption]; {
	case h.Slot == "" && wanted == "":
		// Two warehouses may have jobs of one name, and neither may take the other's slot.
		h.Slot = "serac_" + notInSlotName.ReplaceAllString(strings.ToLower(s.Name), "_")
		h.Slot = h.Slot[:min(len(h.Slot), 50)] + "_" + strings.ToLower(rand.Text()[:8])
	case h.Slot == "":
		h.Slot = wanted
	case wanted != "" && wanted != h.Slot:
		return *h, nil, replication.Faultf("it reads the slot %s, and cannot change to another; remove '%s'", h.Slot, slotOption)
	}
	h.Borrowed, h.Publication = s.Given(publicationOption), cmp.Or(s.Options.Options[publicationOption], h.Slot)
	tables, _, err := connector.ListOf[*table](at)
	for number, t := range tables {
		t.number = number
	}
	return *h, tables, err
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

func (s *source) Probe(ctx context.Context) error {
	_, err := s.Survey(ctx, new(connector.Position).WithHead([]byte("{}")))
	return err
}

func (s *source) Reachable(ctx context.Context, from, _ *connector.Position) error {
	_, err := s.Survey(ctx, from)
	return err
}

// Restart implements connector.Restarter.
func (Connector) Restart(at *connector.Position) (*connector.Position, error) {
	h, err := connector.HeadOf[head](at)
	if err != nil {
		return nil, err
	}
	h.LSN, h.Copied = 0, false
	text, err := json.Marshal(h)
	return at.WithHead(text), err
}

func (s *source) Open(ctx context.Context, at *connector.Position) (connector.Reader, error) {
	h, tables, err := s.stored(at)
	if s.Shadow != nil {
		h, tables, err = s.shadowOf(s.Shadow.Of, h)
	}
	if err != nil {
		return nil, err
	}
	r := &reader{Feed: replication.NewFeed(s.Options, at, h, h.Changes), source: s, head: h, tables: tables, sent: h.LSN}
	r.Run(ctx, r.session)
	return r.Feed, nil
}

// shadowOf starts anew on another reader's publication, with its names for the tables.
func (s *source) shadowOf(other *connector.Position, fresh head) (head, []*table, error) {
	h, tables, err := s.stored(other)
	slot := "serac_verify_" + strings.ToLower(rand.Text())
	return head{Head: fresh.Head, Slot: slot, Publication: h.Publication, Borrowed: true}, tables, err
}
