package plan

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"serac/internal/sql/duck"
)

// Outline says what a stage keeps, in terms that an edit to the rest of its query leaves alone. Checkpoints store it.
type Outline struct {
	// Kept, for a stage that is no Window, is a digest of the rows of its sides and how they are made.
	Kept string `json:"kept,omitempty"`
	// Columns has, for each slot of a Window, the input's columns that it reads, and By those that its sessions go by.
	Columns [][]string `json:"columns,omitempty"`
	By      []string   `json:"by,omitempty"`
}

// Outline describes a stateful node.
func (n *Node) Outline() *Outline {
	if n.outline != nil {
		return n.outline
	}
	n.outline = &Outline{}
	for _, slot := range n.Slots {
		n.outline.Columns, n.outline.By = append(n.outline.Columns, slot.Reads), append(n.outline.By, slot.By)
	}
	kept := fmt.Sprintln(layoutVersion, n.Kind, n.Parts, n.Lag)
	for _, s := range n.Sides {
		kept += fmt.Sprintln(duck.Ident(s.Input.Name()), s.Key, s.Partials, s.Reduce, s.Once, s.Numbered, s.Passing, s.Time, s.Keep)
	}
	if n.Sides == nil {
		kept += n.Query
	}
	n.outline.Kept = n.digest(kept)
	return n.outline
}

// numbered finds the names that a planner gives, which an edit anywhere in the query may shift.
var numbered = regexp.MustCompile(`\bserac_c\d+\b`)

// digest is that of some SQL of the node's, with what its inputs compute for their names, and its columns numbered anew.
func (n *Node) digest(sql string) string {
	var names []string
	for _, input := range slices.Concat(n.Inputs, n.Lookups) {
		sql = strings.ReplaceAll(sql, duck.Ident(input.Name()), input.fingerprint())
		for _, column := range input.Columns {
			if numbered.MatchString(column.Name) {
				names = append(names, column.Name)
			}
		}
	}
	sql = numbered.ReplaceAllStringFunc(sql, func(name string) string {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
		return fmt.Sprint("#", slices.Index(names, name))
	})
	// A row that has passed a CAST has the same value under TRY_CAST.
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.ReplaceAll(sql, "TRY_CAST(", "CAST("))))[:16]
}

func (n *Node) fingerprint() string {
	switch {
	case n.Query == "":
		return n.ID
	case n.printed == "":
		n.printed = n.digest(n.Query)
	}
	return n.printed
}
