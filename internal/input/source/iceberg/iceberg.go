// Package iceberg is the connector that follows an Iceberg table. It owns the options, the position and the batches.
// What a snapshot changed is told to it, through connector.Followed.
package iceberg

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"serac/internal/input/connector"
	"serac/internal/sql/syntax"
)

const (
	name = "iceberg"
	// usualInterval is Flink's, for 'streaming' = 'true'.
	usualInterval = time.Minute
)

// Connector is 'iceberg'.
type Connector struct{}

// Kind describes it.
func (Connector) Kind() connector.Kind {
	return connector.Kind{Name: name, Identity: []string{"table"}, Start: []string{"start-snapshot-id", "start-tag"}}
}

// Traits depend on whether it is to look again.
func (Connector) Traits(options map[string]string) connector.Traits {
	_, watches := options["monitor-interval"]
	return connector.Traits{Bounded: !watches && !strings.EqualFold(options["streaming"], "true"), Replayable: true, Changing: true}
}

// New returns a source.
func (Connector) New(s *connector.Settings) connector.Source { return &source{Settings: s} }

type source struct {
	*connector.Settings
	interval           time.Duration
	startID            int64
	startTag           string
	streaming, rereads bool
}

type head struct {
	connector.Tag
	connector.Mark
	// Rows counts those of all runs, which gives each its offset.
	Rows int64 `json:"rows,omitempty"`
}

// MarkOf is the state of the table at a position. It is the zero value if that is of no table.
func MarkOf(at *connector.Position) connector.Mark {
	if at == nil {
		return connector.Mark{}
	}
	h, err := connector.HeadOf[head](at)
	if err != nil || h.Connector != name {
		return connector.Mark{}
	}
	return h.Mark
}

func (s *source) Parsers() connector.Parsers {
	return connector.Parsers{
		"table": func(string) error { return nil }, // the job has found it
		"monitor-interval": func(v string) (err error) {
			if s.interval, err = syntax.ParseDuration(v); err != nil || s.interval <= 0 {
				return errors.New("write a length of time such as '10 s'")
			}
			return nil
		},
		"start-snapshot-id": func(v string) (err error) {
			if s.startID, err = strconv.ParseInt(v, 10, 64); err != nil {
				return errors.New("write a whole number, as the table's snapshots lists them")
			}
			return nil
		},
		"start-tag":         func(v string) error { s.startTag = v; return nil },
		"streaming":         func(v string) error { return connector.Either(&s.streaming, v, "false", "true") },
		"scan.on-data-loss": func(v string) error { return connector.Either(&s.rereads, v, "fail", "reread") },
	}
}

func (s *source) Check() error {
	switch {
	case !s.Given("table"):
		return &connector.OptionError{Option: "connector", Message: "an iceberg source needs 'table', such as 'table' = 'db.orders'"}
	case s.Given("start-snapshot-id") && s.Given("start-tag"):
		return s.OptionError("start-tag", "give this or 'start-snapshot-id', not both")
	case s.streaming && s.interval == 0:
		s.interval = usualInterval
	}
	return nil
}

// start gives where to read the table from. It checks that the table has the declared columns.
func (s *source) start(ctx context.Context, at connector.Mark) (connector.Mark, error) {
	table := s.Followed
	fields, err := table.Columns(ctx)
	if err == nil {
		_, err = s.NewDecoder().ParquetColumns(fields)
	}
	if err == nil && at.UUID == "" && (s.Given("start-snapshot-id") || s.Given("start-tag")) {
		at, err = table.Before(ctx, s.startID, s.startTag)
	}
	if err == nil {
		_, err = table.Changes(ctx, at, nil)
	}
	if _, lost := errors.AsType[*connector.Lost](err); lost && s.rereads {
		return at, nil
	}
	return at, withMend(err)
}

func withMend(err error) error {
	if _, lost := errors.AsType[*connector.Lost](err); lost {
		return fmt.Errorf("%w. To read the whole table again, and bring every result up to date, set 'scan.on-data-loss' = 'reread'", err)
	}
	return err
}

func (s *source) Probe(ctx context.Context) error {
	_, err := s.start(ctx, connector.Mark{})
	return err
}

func (s *source) Reachable(ctx context.Context, from, _ *connector.Position) error {
	h, err := connector.HeadOf[head](from)
	if err == nil {
		_, err = s.start(ctx, h.Mark)
	}
	return err
}

func (s *source) Open(ctx context.Context, at *connector.Position) (connector.Reader, error) {
	h, err := connector.HeadOf[head](at)
	if err != nil {
		return nil, err
	}
	r := &reader{source: s, head: h, read: h.Rows}
	if h.Mark, err = s.start(ctx, h.Mark); err != nil {
		return nil, err
	}
	r.Pipeline, r.at = connector.NewPipeline(s.Settings, at, h), h.Mark
	r.Partition, r.Covered = s.Show("table"), func() { r.covered = h.Mark }
	r.Start(ctx, r.produce)
	return r, nil
}
