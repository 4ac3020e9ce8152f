package duck

import (
	"encoding/json"
	"strconv"
	"strings"
)

// Error is a failure that DuckDB reported. Its message never quotes the statement.
type Error struct {
	Kind    string // DuckDB's class: "Parser", "Binder", "Conversion", "Invalid Input", …
	Message string
	Offset  int // of the byte at fault in the statement, or -1
}

func (e *Error) Error() string { return e.Message }

// Invalid tells a statement that can never run from one that failed on its data.
func (e *Error) Invalid() bool {
	switch e.Kind {
	case "Parser", "Binder", "Catalog", "Syntax", "Mismatch Type", "Not implemented":
		return true
	}
	return false
}

// parseError reads a message in the form of DuckDB's errors_as_json setting. DuckDB's advice
// on running out of memory names settings that users cannot reach, so ours takes its place.
func parseError(text string) *Error {
	e := parseFields(text)
	if e.Kind == "Out of Memory" || strings.Contains(e.Message, "SET memory_limit=") { // as when a commit meets it
		cause, _, _ := strings.Cut(e.Message, "\n")
		e.Kind, e.Message = "Out of Memory", "out of memory: "+cause+"; raise 'memory.limit', or free the disk that TMPDIR is on"
	}
	return e
}

func parseFields(text string) *Error {
	var fields struct {
		Kind     string `json:"exception_type"`
		Message  string `json:"exception_message"`
		Position string `json:"position"`
	}
	start := strings.Index(text, `{"exception_type"`)
	if start < 0 || json.NewDecoder(strings.NewReader(text[start:])).Decode(&fields) != nil {
		text, _, _ = strings.Cut(text, "\n\nLINE ")
		kind, message, found := strings.Cut(text, " Error: ")
		if !found {
			kind, message = "", text
		}
		return &Error{Kind: kind, Message: message, Offset: -1}
	}
	offset, err := strconv.Atoi(fields.Position)
	if err != nil {
		offset = -1
	}
	return &Error{Kind: fields.Kind, Message: strings.TrimSpace(fields.Message), Offset: offset}
}
