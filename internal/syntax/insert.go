package syntax

// Insert is INSERT INTO or INSERT OVERWRITE.
type Insert struct {
	Start
	Table     Name
	Overwrite bool
	Columns   []string // empty: all, by position
	ByName    bool
	Query     Text
}

func (p *parser) insert(start Start) *Insert {
	insert := &Insert{Start: start, Overwrite: p.accept("OVERWRITE")}
	if !p.accept("INTO") && !insert.Overwrite {
		p.expected("INTO or OVERWRITE")
	}
	p.accept("TABLE")
	insert.Table = p.name("a table's name")
	if p.sees("(") && p.peek(1).isName() && p.peek(2).isAny(",", ")") {
		insert.Columns = p.columnNames()
	}
	insert.ByName = p.accept("BY", "NAME")
	insert.Query = p.query()
	return insert
}
