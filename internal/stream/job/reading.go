package job

import (
	"fmt"
	"slices"
	"strings"

	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
	"serac/internal/stream/planner"
)

// PROCTIME() is a computed column of the source, so its history has it. All rows of a batch have one time.

func isReadingTime(c syntax.Column) bool {
	return strings.ReplaceAll(syntax.Canonical(c.Computed.String()), " ", "") == planner.ProcTime+"()"
}

// callsProcTime tells a statement whose query does.
func callsProcTime(statement syntax.Statement) bool {
	var query syntax.Text
	switch st := statement.(type) {
	case *syntax.CreateView:
		query = st.Query
	case *syntax.CreateTable:
		query = st.Query
	case *syntax.Insert:
		query = st.Query
	case *syntax.Select:
		query = st.Query
	}
	return query.Calls(planner.ProcTime)
}

// addReadingTime gives a source the column for PROCTIME(), if a query calls that and it has none.
func (j *Job) addReadingTime(s *Stream) {
	if s.Traits.Changing || slices.ContainsFunc(s.Statement.Columns, isReadingTime) || !slices.ContainsFunc(j.Statements, callsProcTime) {
		return
	}
	at := s.Statement.Pos
	hidden := syntax.Column{Name: planner.HiddenTime, Pos: at, Computed: syntax.Generated(at, planner.ProcTime+"()")}
	s.Statement.Columns = append(slices.Clone(s.Statement.Columns), hidden)
}

// readingTime is the source's column with PROCTIME(), or -1.
func (s *Stream) readingTime() int {
	at := slices.IndexFunc(s.Statement.Columns, isReadingTime)
	if at < 0 {
		return -1
	}
	return slices.Index(s.ColumnNames(), s.Statement.Columns[at].Name)
}

// tick gives the time, in microseconds. It is always later than the last, and than any watermark by the clock, even if the clock steps back.
func (j *Job) tick() int64 {
	j.ticked = max(j.Now().UnixMicro(), j.ticked+1)
	return j.ticked
}

// stamp sets the time at which the next batch is read.
func (c *computer) stamp(now func() int64) {
	at := ""
	for i, column := range c.columns {
		if column.reading {
			if at == "" {
				at = fmt.Sprintf("make_timestamptz(%d)", now())
			}
			c.columns[i].sql = at
		}
	}
}

// ClockDue tells whether some rows wait for the clock, and so for an epoch, whether or not any input comes.
func (j *Job) ClockDue() bool {
	return slices.ContainsFunc(j.Plan.Nodes, func(node *plan.Node) bool {
		if !node.Waits() || j.Engine.Rows(node) == 0 {
			return false
		}
		shifted := func(p plan.Part) bool { return p.Shift > 0 }
		if node.ByClock {
			return node.Kind == plan.Window || slices.ContainsFunc(node.Parts, shifted)
		}
		streams := j.streamsOf(node.Sources())
		_, active := lowest(streams)
		_, follows := j.byTheClock(streams)
		return !active && follows && (node.Kind == plan.Window || j.Engine.State(node).Closed() <= j.highest(node)+node.Reach())
	})
}
