package job

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"serac/internal/sql/duck"
	"serac/internal/sql/sqltree"
	"serac/internal/sql/syntax"
)

// resolveColumns finds the type of every column.
func (s *Stream) resolveColumns(ctx context.Context, conn *duck.Conn) error {
	s.input, s.spelled = s.Config.Columns, map[string]string{}
	for _, declared := range s.Statement.Columns {
		field, err := s.resolveColumn(ctx, conn, declared)
		if err != nil {
			return err
		}
		if err := s.addColumn(declared, field); err != nil {
			return err
		}
		if s.expansion != nil && s.expansion.Name == declared.Name {
			if err := s.addColumn(syntax.Column{Name: ElementColumn}, elementField); err != nil {
				return err
			}
		}
	}
	if s.expansion != nil {
		s.Fields = slices.DeleteFunc(s.Fields, func(f arrow.Field) bool { return s.expansion.usesUp(f.Name) })
		s.Columns = slices.DeleteFunc(s.Columns, func(c duck.Column) bool { return s.expansion.usesUp(c.Name) })
	}
	if s.computed == nil {
		return nil
	}
	return s.computed.finish(ctx, conn)
}

func (s *Stream) resolveColumn(ctx context.Context, conn *duck.Conn, declared syntax.Column) (arrow.Field, error) {
	if declared.Computed.Empty() {
		return declared.Field(), nil
	}
	expr, err := parseExpression(ctx, conn, declared.Computed)
	if err != nil {
		return arrow.Field{}, err
	}
	if s.computed == nil {
		s.computed = newComputer(conn, s.input)
	}
	if list, ok := unnested(expr, declared.Computed); ok {
		return s.expandBy(ctx, conn, declared, list)
	}
	field, err := s.computed.add(ctx, conn, declared, declared.Computed)
	switch {
	case err == nil:
	case expr.Has(isUnnest):
		err = syntax.Errorf(declared.Pos, "unnest must be a whole column, with one argument; "+
			"write r AS unnest(readings), and compute other columns from r")
	case s.expansion != nil:
		expr.Walk(func(n sqltree.Node) bool {
			if path := n.Reference(); len(path) > 0 && s.expansion.usesUp(path[0]) {
				err = s.expansion.gone(declared.Pos, path[0])
			}
			return true
		})
	}
	return field, err
}

func (s *Stream) addColumn(declared syntax.Column, field arrow.Field) error {
	t, err := duck.TypeOf(field.Type)
	if err != nil {
		return syntax.Errorf(declared.Pos, "%v", err)
	}
	field.Nullable = true
	s.Fields, s.Columns = append(s.Fields, field), append(s.Columns, duck.Column{Name: declared.Name, Type: t})
	spelled := strings.ToLower(t.SQL())
	if !declared.Computed.Empty() {
		spelled += " as " + syntax.Canonical(declared.Computed.Written())
	}
	s.spelled[strings.ToLower(declared.Name)] = spelled
	return nil
}

func parseExpression(ctx context.Context, conn *duck.Conn, text syntax.Text) (sqltree.Node, error) {
	tree, err := sqltree.Parse(ctx, conn, text.Wrap("SELECT ", "\nFROM serac_rows WHERE true"))
	if err != nil {
		return nil, err
	}
	return tree.List("select_list")[0], nil
}

// casts selects columns in their own types. That restores a UUID, which Arrow carries as text.
func casts(columns []duck.Column) string {
	items := make([]string, len(columns))
	for i, column := range columns {
		items[i] = fmt.Sprintf("CAST(%s AS %s) AS %[1]s", duck.Ident(column.Name), column.Type.SQL())
	}
	return strings.Join(items, ", ")
}

// exported is the schema in which DuckDB hands a query's rows over.
func exported(ctx context.Context, conn *duck.Conn, sql string) (*arrow.Schema, error) {
	rows, err := conn.Query(ctx, sql)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return rows.Schema(), nil
}
