package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"serac/internal/base/render"
	"serac/internal/command/shell"
	"serac/internal/session"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/table/lake"
	"serac/internal/tablesql"
)

// task is a command's session, with a meter for work that goes in steps.
type task struct {
	*session.Session

	mu          sync.Mutex
	step        string
	done, total int64
}

// progress notes how far a step is. With no total, DuckDB is asked.
func (t *task) progress(step string, done, total int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.step, t.done, t.total = step, done, total
}

func (t *task) line(conn *duck.Conn, elapsed time.Duration, width int) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	line, share := fmt.Sprintf("%s  %v", t.step, elapsed.Round(time.Second)), conn.Progress()
	if t.total > 0 {
		share = float64(t.done) / float64(t.total)
	}
	if share <= 0 {
		return line
	}
	return withBar(line, min(share, 1), width)
}

// table resolves a table's name that was given as an argument.
func (t *task) table(text string) (*lake.Catalog, lake.Ident, error) {
	name, err := syntax.ParseName(text, syntax.Pos{})
	if err != nil {
		return nil, lake.Ident{}, usageError("%q is not a table's name, such as db.events; the folder comes first, and then the table", text)
	}
	return t.Resolve(name)
}

// withTask runs --init and then work, which a signal interrupts. The meter is gone when it returns.
func (a *app) withTask(ctx context.Context, work func(context.Context, *task) error) (err error) {
	s, first, err := a.openSession(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	out := &shell.Printer{Rows: a.stderr, Notices: a.stderr, Format: render.Table}
	if err := runAll(ctx, tablesql.New(s), out, nil, first); err != nil {
		return err
	}
	if err := s.Duck().Exec(ctx, "SET enable_progress_bar_print = false; SET enable_progress_bar = true; "+
		"SET progress_bar_time = 0"); err != nil {
		return err
	}
	ctx, stop := untilSignal(ctx)
	t := &task{Session: s, step: "listing"}
	var showing sync.WaitGroup
	showing.Go(func() { t.show(ctx, newMeter(a.stderr, nil)) })
	err = work(ctx, t)
	stop()
	showing.Wait()
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted, and nothing was changed")
	}
	return tablesql.ExplainMemory(err)
}

func (t *task) show(ctx context.Context, m *meter) {
	defer m.clear()
	every := logEvery
	if m.terminal != nil {
		every = redrawEvery
	}
	for start, tick := time.Now(), time.Tick(every); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		line := func(width int) string { return t.line(t.Duck(), time.Since(start), width) }
		if m.terminal == nil {
			m.log(line(0))
		} else {
			m.draw(line)
		}
	}
}
