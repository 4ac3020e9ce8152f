// Package planner turns a job's queries into a plan. It resolves every name and type once,
// and keeps each query by the cheapest stages that it can prove to give the batch answer. It must not
// know how a plan is run, nor how a source or a table is read.
package planner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// Tables is what the planner asks of the job.
type Tables interface {
	// Find describes the Iceberg table that a name means. key is the same for each of its spellings.
	// If there is none, others are the names that the user may have meant.
	Find(ctx context.Context, name syntax.Name, others []string) (key string, columns []duck.Column, err error)
	// Mirrored is the source of a table that the job mirrors, or nil if a name means none.
	Mirrored(ctx context.Context, name syntax.Name) (*plan.Node, error)
	// Mention is told of each place that reads a source, and may refuse it.
	Mention(source *plan.Node, at syntax.Name) error
	// AsLookup tells whether a source, which a query joins FOR SYSTEM_TIME AS OF, is no stream after all, and gives its key as Find does.
	AsLookup(source *plan.Node) (key string, is bool)
	// Versions gives the columns of a node that is to have the versions of a lookup or a changing source, or nil if there are none.
	Versions(of, versions *plan.Node) []duck.Column
	// Stored selects a table's columns as they are stored, from c0, c1, … of a query that writes it.
	Stored(q *plan.Query) (items []string, err error)
}

// Planner plans the queries of one job, in the order of its file. Until Finish, its
// connection has a temporary stand-in for each node, against which DuckDB binds them.
type Planner struct {
	Conn   *duck.Conn
	Zone   *time.Location
	Tables Tables
	// General keeps every query off the aggregating route and OnlyPicks, to compare them.
	General bool

	nodes   []*plan.Node
	known   map[string]known // by the node's Name
	names   map[string]named // sources and views, by lower-case name
	written map[string]*ownTable
}

// known is a node, and what the analysis knows of its columns.
type known struct {
	*plan.Node
	relation
}

// AddSource declares a source. time is its event time's column and reading that of PROCTIME(), or -1.
func (p *Planner) AddSource(ctx context.Context, name string, columns []duck.Column, time, reading int) (*plan.Node, error) {
	node := &plan.Node{ID: "source " + strings.ToLower(name), Kind: plan.Source, Columns: columns, Time: time, Into: name}
	p.name(name, named{source: node})
	described := relationOf(node, rows)
	if reading >= 0 && reading != time {
		described.columns[reading].role = readingTime
	}
	return node, p.add(ctx, node, described)
}

// AddChanging declares a source that updates and deletes rows, with the columns of its key, if it has one.
func (p *Planner) AddChanging(ctx context.Context, name string, columns []duck.Column, key []int) (*plan.Node, error) {
	node := &plan.Node{ID: "source " + strings.ToLower(name), Kind: plan.Source, Columns: columns, Time: -1, Into: name}
	node.Changing, node.Key, node.Required = true, key, key
	p.name(name, named{source: node})
	return node, p.add(ctx, node, relationOf(node, rows))
}

func relationOf(node *plan.Node, flow flow) relation {
	r := relation{flow: flow}
	for i, c := range node.Columns {
		r.columns = append(r.columns, column{name: c.Name})
		if i == node.Time {
			r.columns[i].role = eventTime
		}
		if node.Changing {
			r.columns[i].role, r.columns[i].origin = carried, i
		}
	}
	return r
}

// add makes a node known to the queries that follow.
func (p *Planner) add(ctx context.Context, node *plan.Node, r relation) error {
	if p.known == nil {
		p.known = map[string]known{}
	}
	p.nodes, p.known[node.Name()] = append(p.nodes, node), known{node, r}
	if node.Query != "" { // few are read, and binding takes time
		return nil
	}
	return p.standIn(ctx, node)
}

func (p *Planner) standIn(ctx context.Context, node *plan.Node) error {
	return p.Conn.Exec(ctx, "CREATE TEMP VIEW IF NOT EXISTS "+duck.Ident(node.Name())+" AS "+node.Empty())
}

// Sink is what a query writes.
type Sink struct {
	// Key is that of Tables.Find, and Name is for messages.
	Key, Name string
	// Ordered says that it shows the order of its rows, as a table does not.
	Ordered bool
}

// AddQuery plans a query. A refusal is a *syntax.Error.
func (p *Planner) AddQuery(ctx context.Context, text syntax.Text, at syntax.Pos, sink Sink) (*plan.Query, error) {
	key, into := sink.Key, sink.Name
	resolved, err := p.resolve(ctx, text)
	if err != nil {
		return nil, err
	}
	if resolved, err = p.followOwnTables(ctx, resolved); err != nil {
		return nil, err
	}
	q := &plan.Query{Text: resolved.text, Canonical: resolved.canonical}
	table, err := p.writeTo(key, into, at)
	if err != nil {
		return nil, err
	}
	twins := len(slices.DeleteFunc(slices.Clone(table.queries), func(other *plan.Query) bool { return other.Canonical != q.Canonical }))
	digest := sha256.Sum256(fmt.Append(nil, key, " ", twins, " ", q.Canonical))
	s := &staging{Planner: p, planned: q, id: fmt.Sprintf("query %x", digest[:8]), at: at, into: into}
	s.ordered, s.inners = sink.Ordered, map[string]*plan.Node{}
	if err := s.planQuery(ctx); err != nil {
		return nil, err
	}
	s.warnOfOwnLookups()
	table.queries = append(table.queries, q)
	return q, nil
}

// Finish returns the plan, without the tables that no query looks rows up in.
func (p *Planner) Finish(ctx context.Context) (*plan.Plan, error) {
	result, drops := &plan.Plan{}, ""
	for _, node := range p.nodes {
		reads := func(other *plan.Node) bool { return slices.Contains(other.Lookups, node) }
		if node.Kind != plan.Lookup || slices.ContainsFunc(p.nodes, reads) {
			result.Nodes = append(result.Nodes, node)
		}
	}
	for name := range p.known {
		drops += "DROP VIEW IF EXISTS temp." + duck.Ident(name) + "; "
	}
	return result, p.Conn.Exec(ctx, drops)
}

// read lists the nodes that are named in or below a part of a query: streams, or else lookups.
func (p *Planner) read(tree sqltree.Node, streams bool) (nodes []*plan.Node) {
	tree.Walk(func(n sqltree.Node) bool {
		k, ok := p.known[n.Text("table_name")]
		if ok && n.Type() == "BASE_TABLE" && (k.flow != static) == streams && !slices.Contains(nodes, k.Node) {
			nodes = append(nodes, k.Node)
		}
		return true
	})
	return nodes
}
