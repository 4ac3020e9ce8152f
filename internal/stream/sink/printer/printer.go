// Package printer is the sink that writes rows to the standard output. An epoch's lines
// wait in an outbox, which is stored with its checkpoint, until that is committed.
package printer

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"serac/internal/base/render"
	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
	"serac/internal/stream/checkpoint"
	"serac/internal/stream/sink"
)

const identifierOption = "print-identifier"

type printer struct {
	sink.Declared
	sink.Tally
	host   *sink.Host
	prefix string
	draft  *checkpoint.Checkpoint
	files  []string // of the epoch in hand
}

// Open implements sink.Open.
func Open(host *sink.Host, table *syntax.CreateTable) (sink.Sink, error) {
	declared, err := sink.Declare(table, "print", identifierOption)
	p := &printer{Declared: declared, host: host}
	if o, given := table.Option(identifierOption); given {
		p.prefix = o.Value + "> "
	}
	return p, err
}

func (p *printer) Explain() string { return p.String() + " (printed once its epoch is committed)" }

func (p *printer) Resume(draft *checkpoint.Checkpoint) { p.draft = draft }

func (p *printer) Write(ctx context.Context, rows sink.Rows) error {
	var values []string
	for _, value := range p.Values(rows.Writer) {
		values = append(values, "coalesce(CAST("+value+" AS VARCHAR), 'null')")
	}
	line := func(op string) string {
		return "SELECT '" + op + "[' || concat_ws(', ', " + strings.Join(values, ", ") + ") AS line FROM ("
	}
	sql := line("+I") + rows.SQL + ")"
	switch {
	case rows.Writer.Bound >= 0:
		sql += " ORDER BY " + sink.Column(rows.Writer.Bound)
	case rows.Clear:
		sql = "FROM (SELECT '-D[every row' AS line UNION ALL " + sql + ") ORDER BY line DESC"
	case rows.Gone != "":
		sql = "FROM (" + line("-D") + sink.Repeated(rows.Gone) + ") UNION ALL " + sql + ") ORDER BY line[1] DESC, line"
	}
	result, err := p.host.Conn.Query(ctx, sql)
	if err != nil {
		return err
	}
	defer result.Close()
	name := "outbox-" + rand.Text()
	file, err := os.Create(filepath.Join(p.host.Store.Dir(), name))
	if err != nil {
		return err
	}
	lines, end := bufio.NewWriter(file), "]"
	if rows.Provisional {
		end = "] provisional"
	}
	for result.Next() {
		column := result.RecordBatch().Column(0).(*array.String)
		for i := range column.Len() {
			line := render.Safe(p.prefix + column.Value(i) + end)
			_, _ = fmt.Fprintln(lines, strings.ReplaceAll(line, "\n", `\n`)) // Flush has the error
		}
	}
	if err := errors.Join(result.Err(), lines.Flush(), file.Close()); err != nil {
		return err
	}
	p.files = append(p.files, name)
	p.Count(rows)
	return nil
}

// Retract cannot take lines back.
func (p *printer) Retract() { p.Replace() }

func (p *printer) Prepare(context.Context, string) error {
	p.draft.Owe(p.Key(), p.files...)
	p.files = nil
	return nil
}

func (p *printer) Publish(ctx context.Context, _ *duck.Conn) error {
	owed, store := p.draft.Outbox[p.Key()], p.host.Store
	if len(owed) == 0 || p.host.Stdout == nil {
		return nil
	}
	if err := store.Fetch(ctx, store.Table().Head(), owed); err != nil {
		return err
	}
	for _, name := range owed {
		if err := p.print(filepath.Join(store.Dir(), name)); err != nil {
			return checkpoint.Stopf("cannot print the rows of %s: %v; the next run prints them", p, err)
		}
	}
	delete(p.draft.Outbox, p.Key())
	return nil
}

func (p *printer) print(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(p.host.Stdout, file)
	return errors.Join(err, file.Close())
}
