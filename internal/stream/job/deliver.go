package job

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"serac/internal/base/eventtime"
	"serac/internal/sql/duck"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
)

// A statement costs DuckDB as much as thousands of rows, so small batches are
// gathered and delivered as one. Their rows have moved the watermark already:
// deliverGathered must come before any window is closed, and before a commit.

// gatheredBytes is the size under which a batch waits for others.
const gatheredBytes = 256 << 10

// delivery is judged rows on their way to the queries and tables.
type delivery struct {
	rows    arrow.RecordBatch
	origins []string // by serac_origin, which is not read if there is only one
	counts  checkpoint.Counts
	places  []place
}

// place names the records of so many rows, by their offsets.
type place struct {
	rows  int64
	where func(offset int64) string
}

// where names the record of a row.
func (d delivery) where(row int64) string {
	offset := d.rows.Column(d.rows.Schema().FieldIndices("serac_offset")[0]).(*array.Int64).Value(int(row))
	at := 0
	for ; row >= d.places[at].rows; at++ {
		row -= d.places[at].rows
	}
	return d.places[at].where(offset)
}

// gathered is a stream's small batches that wait to be delivered.
type gathered struct {
	sink.Retained
	origins []string
	counts  checkpoint.Counts
	places  []place
	bytes   int64
}

func (j *Job) deliverOrGather(ctx context.Context, s *Stream, d delivery) error {
	enough, size := int64(cmp.Or(j.BatchBytes, gatheredBytes)), d.rows.NumRows()*rowWidth(d.rows.Columns()...)
	if size >= enough {
		if err := j.deliverGathered(ctx, s); err != nil {
			return err
		}
		return j.deliver(ctx, s, d)
	}
	g := &s.gathered
	if len(g.origins) == 0 || g.origins[len(g.origins)-1] != d.origins[0] {
		g.origins = append(g.origins, d.origins[0])
	}
	for i := range s.judged.origins {
		s.judged.origins[i] = int32(len(g.origins))
	}
	g.Add(d.rows)
	g.counts, g.places, g.bytes = g.counts.Plus(d.counts), append(g.places, d.places...), g.bytes+size
	if g.bytes < enough {
		return nil
	}
	return j.deliverGathered(ctx, s)
}

func (j *Job) deliverGathered(ctx context.Context, streams ...*Stream) error {
	for _, s := range streams {
		g := &s.gathered
		if len(g.Batches) == 0 {
			continue
		}
		rows, err := concatenate(g.Batches)
		if err != nil {
			return err
		}
		if err := j.deliver(ctx, s, delivery{rows, g.origins, g.counts, g.places}); err != nil {
			return err
		}
		g.Reset()
		g.origins, g.counts, g.places, g.bytes = nil, checkpoint.Counts{}, nil, 0
	}
	return nil
}

func concatenate(batches []arrow.RecordBatch) (_ arrow.RecordBatch, err error) {
	columns, pieces := make([]arrow.Array, batches[0].NumCols()), make([]arrow.Array, len(batches))
	for i := range columns {
		for at, batch := range batches {
			pieces[at] = batch.Column(i)
		}
		if columns[i], err = array.Concatenate(pieces, memory.DefaultAllocator); err != nil {
			return nil, err
		}
	}
	return array.NewRecordBatch(batches[0].Schema(), columns, int64(columns[0].Len())), nil
}

// origin spells each row's.
func (d delivery) origin() string {
	literals := make([]string, len(d.origins))
	for i, origin := range d.origins {
		literals[i] = duck.Literal(origin)
	}
	if len(literals) == 1 {
		return literals[0]
	}
	return "[" + strings.Join(literals, ", ") + "][serac_origin]"
}

// deliver gives rows to the queries, and the history and late tables.
func (j *Job) deliver(ctx context.Context, s *Stream, d delivery) error {
	s.batch.Set(d.rows)
	defer s.batch.Set()
	place, width := ", "+d.origin()+", serac_offset", rowWidth(d.rows.Columns()[:s.input.NumFields()]...)
	if s.History != nil {
		sql := s.BatchSQL(fmt.Sprintf(", serac_verdict = %d", eventtime.Late)+place, "<=", eventtime.Late)
		if err := s.History.StageBatch(ctx, sql, width); err != nil {
			return err
		}
	}
	if d.counts.Late > 0 {
		if err := s.Late.StageBatch(ctx, s.BatchSQL(", serac_missed"+place, "=", eventtime.Late), width); err != nil {
			return err
		}
	}
	s.width = width
	for _, q := range j.Readers(s) {
		q.width = width
		if q.Writer.Picks != nil {
			q.Writer.Retain(d.rows, d.counts.OnTime+d.counts.Late, width)
		}
	}
	late := ""
	if d.counts.Late > 0 {
		late = s.BatchSQL("", "=", eventtime.Late)
	}
	err := j.Engine.Take(ctx, s.Node, s.BatchSQL("", "<=", eventtime.Late), s.BatchSQL("", "=", eventtime.OnTime), late)
	return j.nameCulprit(ctx, s, d, err)
}
