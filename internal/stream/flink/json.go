package flink

import (
	"fmt"
	"regexp"
	"strings"

	"serac/internal/sql/sqltree"
)

// jsonFunctions take a document, and the path within it in Flink's spelling.
var jsonFunctions = map[string]func(document, path string) value{
	"->>": extractText, "json_extract_string": extractText, "json_extract_path_text": extractText,
	"json_valid": func(document, _ string) value {
		return truth("%s", isJSON(document))
	},
}

// isJSON is NULL for NULL. Flink's IS JSON passes over whatever follows the first
// value, so this asks whether a mark after the text is the next value in an array.
func isJSON(text string) string {
	return fmt.Sprintf(`CASE WHEN %s IS NOT NULL THEN (JSON_VALUE('[' || %[1]s || ',"serac end"]', 'lax $[1]') = 'serac end') IS TRUE END`, text)
}

// extractText drops a number's trailing zeros, and stops the job at a document that is no JSON, as DuckDB does.
func extractText(document, path string) value {
	text := fmt.Sprintf("COALESCE(JSON_VALUE(%s, %s), JSON_QUERY(%[1]s, %[2]s))", document, literal("lax "+path))
	isFraction := fmt.Sprintf(`REGEXP(JSON_QUERY(%s, %s WITH UNCONDITIONAL ARRAY WRAPPER), '\A\[-?\d+\.\d+\]')`, document,
		literal("lax "+path))
	return value{typ: varchar, sql: fmt.Sprintf(`CASE WHEN %s THEN CASE WHEN %s THEN REGEXP_EXTRACT(%s, '\A(-?\d+\.\d+?)0*\z', 1) ELSE %[3]s END END`,
		orFail(isJSON(document), "SUBSTRING("+document+", 1, 80)", " is not valid JSON"), isFraction, text)}
}

func (s *scope) json(name string, n sqltree.Node) value {
	arguments := n.Arguments()
	document, path := s.jsonPath(arguments[0])
	if len(arguments) > 1 {
		path += s.jsonStep(arguments[1])
	} else if path != "$" {
		s.refuse(name+"() of a value from ->", "")
	}
	return jsonFunctions[name](document, path)
}

// jsonPath follows a chain of -> down to the text that it starts from.
func (s *scope) jsonPath(n sqltree.Node) (document, path string) {
	var from, step sqltree.Node
	switch arguments := n.Arguments(); {
	case n.Class() == "LAMBDA":
		from, step = n.Child("lhs"), n.Child("expr")
	case strings.EqualFold(n.Text("function_name"), "json_extract"):
		from, step = arguments[0], arguments[1]
	case n.Class() == "CAST" && !n.Flag("try_cast") && strings.EqualFold(n.Child("type_expr").Text("type_name"), "JSON"):
		return s.jsonPath(n.Child("child"))
	default:
		v := s.expression(n)
		if v.typ.Name != "VARCHAR" {
			s.refuse("a JSON function of anything but text", "")
		}
		return v.sql, "$"
	}
	document, path = s.jsonPath(from)
	return document, path + s.jsonStep(step)
}

var (
	plainPath = regexp.MustCompile(`^\$(\.[\pL\d_-]+|\[\d+\])*$`)
	pathKey   = regexp.MustCompile(`\.([^.\[]+)`)
)

func (s *scope) jsonStep(n sqltree.Node) string {
	defer s.enter(n)()
	v := s.expression(n)
	switch text := s.known(v, "a JSON path"); {
	case isInteger(v.typ) && text[0] != '-':
		return "[" + text + "]"
	case plainPath.MatchString(text):
		return pathKey.ReplaceAllString(text[1:], "['$1']")
	case v.typ.Name == "VARCHAR" && !strings.HasPrefix(text, "$") && !strings.HasPrefix(text, "/"):
		return s.jsonKey(text)
	}
	s.refuse("this JSON path", "a key, an index, or a path of those such as $.a.b[0] can")
	return ""
}

// jsonKey is the step of a path to one key.
func (t *translator) jsonKey(key string) string {
	if key == "" || key == "*" || strings.ContainsAny(key, "'\"\\,[]\n\r") {
		t.refuse(fmt.Sprintf("the JSON key %q", key), "Flink's paths cannot spell it")
	}
	return "['" + key + "']"
}
