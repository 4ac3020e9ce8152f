// Package spark sends statements to a Spark Connect server, with Serac's catalogs
// attached. It is the only importer of spark-connect-go. It must not know what a
// statement means: the text goes as it was written, in Spark's dialect.
package spark

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/spark-connect-go/spark/sql"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"serac/internal/base/render"
	"serac/internal/session"
	"serac/internal/sql/syntax"
	"serac/internal/tablesql"
)

// Engine is one session on a server. It is for one goroutine at a time.
type Engine struct {
	session *session.Session
	link    *connection
	remote  sql.SparkSession
	// sent is the settings that the server has.
	sent []session.Property
}

// firstAnswer allows for a server that sets up its first session.
const firstAnswer = 60 * time.Second

// Connect opens a session, and fails at once if no Spark is at the address.
func Connect(ctx context.Context, s *session.Session, address string) (*Engine, error) {
	link, err := newConnection(address)
	if err != nil {
		return nil, err
	}
	e := &Engine{session: s, link: link}
	e.remote, err = sql.NewSessionBuilder().WithChannelBuilder(link).Build(ctx)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, firstAnswer)
	defer cancel()
	_, err = e.remote.Config().Get(limited, zoneSetting)
	if err == nil {
		return e, nil
	}
	mend, failure := "check --remote, and that the server is up (its usual port is 15002)", status.Convert(link.cause(err))
	if failure.Code() == codes.Unauthenticated {
		mend = "give its token, as in sc://HOST:PORT/;token=TOKEN"
	}
	return nil, errors.Join(fmt.Errorf("no Spark Connect session at %s: %s; %s", link.address(), e.hide(failure.Message()), mend), e.Close())
}

// Close ends the connection.
func (e *Engine) Close() error { return e.link.conn.Close() }

// Parse implements tablesql.Engine.
func (*Engine) Parse(file *syntax.File) ([]syntax.Statement, error) { return syntax.ParseForeign(file) }

// Run implements tablesql.Engine.
func (e *Engine) Run(ctx context.Context, statement syntax.Statement, to tablesql.Receiver) error {
	if set, ok := statement.(*syntax.Set); ok && strings.HasPrefix(set.Option.Key, "spark.") &&
		set.Option.Key != zoneSetting && set.Option.Key != session.OverwriteMode {
		value, err := session.Expand(set.Option)
		if err != nil {
			return err
		}
		return e.set(ctx, session.Exported("spark", set.Option.Key, set.Option.Value, value))
	}
	foreign, ok := statement.(*syntax.Foreign)
	if !ok {
		_, err := e.session.Apply(ctx, statement)
		return err
	}
	if err := e.attach(ctx); err != nil {
		return err
	}
	frame, err := e.remote.Sql(ctx, foreign.Text)
	err = e.link.cause(err)
	if err == nil {
		err = e.give(ctx, frame, to)
	}
	return e.explain(ctx, err, foreign)
}

// attach sends the settings that have changed.
func (e *Engine) attach(ctx context.Context) error {
	settings, err := Settings(e.session)
	if err != nil {
		return err
	}
	before := slices.Clone(e.sent)
	for _, p := range settings {
		if slices.Contains(before, p) {
			continue
		}
		// Spark keeps a catalog as it first loaded it.
		name, _, _ := strings.Cut(strings.TrimPrefix(p.Key, catalogPrefix), ".")
		if slices.ContainsFunc(before, func(sent session.Property) bool { return sent.Key == catalogPrefix+name }) {
			return fmt.Errorf("catalog %s is attached to Spark already; put CREATE CATALOG before the other statements", name)
		}
		if path, ok := strings.CutPrefix(p.Value, "jdbc:sqlite:"); ok { // the driver makes the file, but not its folder
			if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
				return err
			}
		}
		if err := e.set(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) set(ctx context.Context, p session.Property) error {
	e.sent = append(slices.DeleteFunc(e.sent, func(old session.Property) bool { return old.Key == p.Key }), p)
	err := e.explain(ctx, e.link.cause(e.remote.Config().Set(ctx, p.Key, p.Value)), nil)
	if err != nil {
		e.sent = e.sent[:len(e.sent)-1]
	}
	return err
}

var errUnwanted = errors.New("no more rows are wanted")

// batches fetches a result, one batch at a time. Spark sends an empty one if there is no row.
func (e *Engine) batches(ctx context.Context, frame sql.DataFrame) iter.Seq2[arrow.RecordBatch, error] {
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer func() { e.link.batch = nil }()
		e.link.batch = func(data []byte) error {
			reader, err := ipc.NewReader(bytes.NewReader(data))
			if err != nil {
				return err
			}
			defer reader.Release()
			for reader.Next() {
				batch := reader.RecordBatch()
				batch.Retain()
				if !yield(batch, nil) {
					return errUnwanted
				}
			}
			return reader.Err()
		}
		if _, err := frame.ToArrow(ctx); err != nil && !errors.Is(e.link.failure, errUnwanted) {
			yield(nil, e.link.cause(err))
		}
	}
}

func (e *Engine) give(ctx context.Context, frame sql.DataFrame, to tablesql.Receiver) error {
	next, stop := iter.Pull2(e.batches(ctx, frame))
	defer stop()
	first, err, ok := next()
	if err != nil {
		return err
	}
	if !ok || first.NumCols() == 0 {
		to.Notice("done on Spark")
		return nil
	}
	var columns []render.Column
	for _, field := range first.Schema().Fields() {
		columns = append(columns, render.Column{Name: field.Name})
	}
	rows := array.ReaderFromIter(first.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err, ok := first, error(nil), true; ok && yield(batch, err); batch, err, ok = next() {
		}
	})
	defer rows.Release()
	return to.Result(tablesql.Result{Columns: columns, Rows: rows, Zone: e.session.Zone()})
}
