package syntax

// AsOf is the macro that stands for FOR SYSTEM_TIME AS OF a column, among the conditions of a join. It is always true.
const AsOf = "serac_as_of"

// AsCondition gives the edits that move the AT clause of the table whose name starts at an offset into the ON that follows it.
// They are nil if none follows.
func AsCondition(text Text, name int) []Edit {
	value, start, end := AtClause(text, name)
	on, err := scanToken(&File{Text: text.String()}, end)
	if err != nil || !on.is("ON") {
		return nil
	}
	return []Edit{{Start: start, End: end}, {Start: on.end, End: on.end, With: value.Wrap(" "+AsOf+"(", ") AND ")}}
}

// Calls tells whether a query or an expression has a name, as it does if it calls a function of that name.
func (t Text) Calls(function string) bool {
	tokens, _ := lex(&File{Text: t.String()}) // it has been parsed
	for i := 1; i < len(tokens); i++ {
		if tokens[i-1].is(function) && tokens[i].is("(") {
			return true
		}
	}
	return false
}
