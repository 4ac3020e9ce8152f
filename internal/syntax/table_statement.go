package syntax

// tableStatement reads the statements that only `serac sql` runs.
func (p *parser) tableStatement(Start) Statement {
	p.expected("a statement such as SELECT, CREATE TABLE or INSERT INTO")
	return nil
}

// tableClause translates a clause on a table that DuckDB lacks, if one comes next.
func (p *parser) tableClause() (Text, bool) { return Text{}, false }
