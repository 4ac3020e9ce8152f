package sqltree

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"serac/internal/sql/duck"
	"serac/internal/sql/syntax"
)

// Parse returns the tree of one query. Its spans are offsets in text.String().
func Parse(ctx context.Context, conn *duck.Conn, text syntax.Text) (Node, error) {
	if err := refuseEndless(text); err != nil {
		return nil, err
	}
	serialized, err := conn.Text(ctx, "SELECT json_serialize_sql("+duck.Literal(text.String())+")::VARCHAR")
	if err != nil {
		return nil, Blame(err, text)
	}
	decoder := json.NewDecoder(strings.NewReader(serialized))
	decoder.UseNumber()
	var root Node
	if err := decoder.Decode(&root); err != nil {
		return nil, fmt.Errorf("cannot read DuckDB's parse tree: %w", err)
	}
	root = root.Clone()
	if root.Flag("error") {
		offset, _ := strconv.Atoi(root.Text("position"))
		return nil, syntax.Errorf(text.Pos(offset), "%s", root.Text("error_message"))
	}
	statements := root.List("statements")
	if len(statements) != 1 {
		return nil, syntax.Errorf(text.Pos(0), "expected one query")
	}
	return statements[0].Child("node"), nil
}

// ParseGenerated is Parse for SQL of our own. The tree has no spans.
func ParseGenerated(ctx context.Context, conn *duck.Conn, sql string) (Node, error) {
	node, err := Parse(ctx, conn, syntax.Generated(syntax.Pos{}, sql))
	node.Walk(func(n Node) bool {
		delete(n, "query_location")
		return true
	})
	return node, err
}

// SQL spells a query node.
func SQL(ctx context.Context, conn *duck.Conn, query Node) (string, error) {
	serialized, err := json.Marshal(Node{"error": false, "statements": []any{Node{"node": query}}})
	if err != nil {
		return "", err
	}
	return conn.Text(ctx, "SELECT json_deserialize_sql("+duck.Literal(string(serialized))+")")
}

// Blame turns DuckDB's complaint about an invalid text into a *syntax.Error at
// the user's place. Other errors pass through.
func Blame(err error, text syntax.Text) error {
	var failure *duck.Error
	if !errors.As(err, &failure) || !failure.Invalid() {
		return err
	}
	return syntax.Errorf(text.Pos(failure.Offset), "%s", failure.Message)
}
