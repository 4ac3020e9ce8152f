package job

import (
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/base/eventtime"
	"serac/internal/input/source"
	"serac/internal/sql/syntax"
	"serac/internal/stream/follow"
	"serac/internal/stream/sink/iceberg"
)

// following gives a source the table that its 'table' names, in the namespace that is current where it is declared.
func (j *Job) following(s *Stream) (source.Followed, error) {
	o, given := s.Statement.Option("table")
	if !given || s.Config.Options["connector"] != "iceberg" {
		return nil, nil
	}
	name, err := syntax.ParseName(s.Config.Options["table"], o.ValuePos)
	if err != nil {
		return nil, err
	}
	table, err := iceberg.Resolve(j.Session, name)
	s.follows = table.Key()
	return follow.Table{Catalog: table.Catalog, Ident: table.Ident, Names: namesOf(s.Config.Columns), Key: s.Config.Key, DB: j.Conn.DB(),
		Follower: strings.ToLower(j.Name + "." + s.Name)}, err
}

func namesOf(schema *arrow.Schema) (names []string) {
	for _, f := range schema.Fields() {
		names = append(names, f.Name)
	}
	return names
}

// upstreamWatermark is that of the job which wrote a followed table, as far as the table has been read.
func (s *Stream) upstreamWatermark() (text string, micros int64) {
	if s.follows == "" {
		return "", eventtime.Never
	}
	text = source.CompleteThrough(s.State.Position)
	for _, layout := range []string{time.RFC3339Nano, eventtime.WallClockLayout} {
		if t, err := time.Parse(layout, text); err == nil {
			return text, t.UnixMicro()
		}
	}
	return "", eventtime.Never
}
