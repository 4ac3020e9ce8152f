package duck

import "strings"

// Ident quotes a name for generated SQL.
func Ident(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Literal quotes text for generated SQL.
func Literal(text string) string {
	quoted := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, "\x00") { // a NUL would end the statement's C string
		return "(" + strings.ReplaceAll(quoted, "\x00", "' || chr(0) || '") + ")"
	}
	return quoted
}

// Idents quotes names and joins them with commas.
func Idents(names []string) string { return joinIdents(names, ", ") }

// Dotted quotes the parts of a name and joins them with dots.
func Dotted(parts []string) string { return joinIdents(parts, ".") }

func joinIdents(names []string, separator string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Ident(name)
	}
	return strings.Join(quoted, separator)
}

var globEscapes = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// Unpatterned returns the glob that matches only a path.
func Unpatterned(path string) string { return globEscapes.Replace(path) }

// Path quotes a file's path so that DuckDB does not take it for a pattern.
func Path(path string) string { return Literal(Unpatterned(path)) }
