package inspect

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/session"
	"serac/internal/sql/duck"
)

const (
	chartedRows   = 200_000
	chartedTimes  = 120
	chartedSeries = 6
	chartedPoints = 2000
)

// Result is the newest rows of a windowed query, as points. Nothing is added up, since a
// sum of averages would mislead: each point is one row of the table.
type Result struct {
	Table Name
	// Time and Measure are the columns on the two axes. Measure is one of Measures.
	Time, Measure string
	Measures      []string
	// Series are the largest of AllSeries, which are the values of the text columns.
	Series    []Series
	AllSeries int
	Problem   error
}

// Series is a run of points in the order of time.
type Series struct {
	Name   string
	Points []Point
}

// Point is a value at a time.
type Point struct {
	Time  time.Time
	Value float64
}

func readResult(ctx context.Context, s *session.Session, name Name, measure string) Result {
	r := Result{Table: name}
	r.Problem = r.read(ctx, s, measure)
	return r
}

func (r *Result) read(ctx context.Context, s *session.Session, measure string) error {
	t, err := load(ctx, s, r.Table)
	if err != nil {
		return err
	}
	labels := []string{"NULL"}
	for _, f := range t.Schema().Fields() {
		switch id := f.Type.ID(); {
		case id == arrow.TIMESTAMP:
			r.Time = cmp.Or(r.Time, f.Name)
		case arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id):
			r.Measures = append(r.Measures, f.Name)
		case id == arrow.STRING || id == arrow.BOOL:
			labels = append(labels, "coalesce("+duck.Ident(f.Name)+"::VARCHAR, 'NULL')")
		}
	}
	if r.Time == "" || len(r.Measures) == 0 {
		return nil
	}
	r.Measure = measure
	if !slices.Contains(r.Measures, measure) {
		r.Measure = r.Measures[len(r.Measures)-1]
	}
	cells, _, err := newest(ctx, s, t, chartedRows, fmt.Sprintf(`WITH points AS (
			FROM (SELECT epoch_us(%s), concat_ws(', ', %s), %s::DOUBLE FROM recent) AS p(us, label, value)
			QUALIFY dense_rank() OVER (ORDER BY us DESC) <= %d),
		series AS (SELECT label, row_number() OVER (ORDER BY sum(abs(value)) DESC, label) AS rank, count(*) OVER () AS total FROM points
			GROUP BY label)
		SELECT * FROM (SELECT rank, us, left(label, 60), value, total FROM points JOIN series USING (label)
			WHERE rank <= %d AND us IS NOT NULL AND value IS NOT NULL ORDER BY us DESC LIMIT %d) ORDER BY rank, us`,
		duck.Ident(r.Time), strings.Join(labels, ", "), duck.Ident(r.Measure), chartedTimes, chartedSeries, chartedPoints))
	for i, row := range cells {
		if i == 0 || row[0] != cells[i-1][0] {
			r.Series = append(r.Series, Series{Name: row[2]})
		}
		at, _ := strconv.ParseInt(row[1], 10, 64) // DuckDB spelled these
		value, _ := strconv.ParseFloat(row[3], 64)
		r.AllSeries, _ = strconv.Atoi(row[4])
		if last := &r.Series[len(r.Series)-1]; !math.IsNaN(value) && !math.IsInf(value, 0) {
			last.Points = append(last.Points, Point{time.UnixMicro(at).UTC(), value})
		}
	}
	return err
}
