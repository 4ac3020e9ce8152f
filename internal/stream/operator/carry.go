package operator

import (
	"maps"
	"slices"
	"strings"

	"serac/internal/sql/syntax"
	"serac/internal/stream/plan"
)

// Carry gives the state of a Window whose query has been edited, but not its windows, if what was stored can serve it.
// then describes that. The open windows keep what the old query made of their rows so far.
func Carry(node *plan.Node, then *plan.Outline, saved Saved) (_ Saved, can bool) {
	if saved.Rows() == 0 {
		return saved, true
	}
	if len(saved.Slots) != len(node.Slots) {
		return saved, false
	}
	saved.Slots = slices.Clone(saved.Slots)
	for i, slot := range node.Slots {
		stored := &saved.Slots[i]
		if stored.Meaning != nil {
			stored.Meaning, can = carryPartials(slot, stored.Meaning)
		} else {
			can = then != nil && !slices.ContainsFunc(slot.Reads, func(name string) bool { return !slices.Contains(then.Columns[i], name) })
		}
		if !can {
			return saved, false
		}
	}
	return saved, true
}

// carryPartials says of stored partials that they are a slot's. One stands for an edited aggregate if that has the same function, and
// still reads its columns.
func carryPartials(slot *plan.Slot, then *Meaning) (*Meaning, bool) {
	now := meaningOf(slot)
	if now == nil || then.Unstated {
		return nil, false
	}
	for _, key := range now.Keys {
		if !slices.Contains(slices.Collect(maps.Values(then.Keys)), key) {
			return nil, false
		}
	}
	carried := &Meaning{Keys: then.Keys, Filters: now.Filters, Partials: map[string]string{}}
	take := func(aggregate string, serves func(stored string) bool) bool {
		for _, name := range slices.Sorted(maps.Keys(then.Partials)) {
			if carried.Partials[name] == "" && serves(then.Partials[name]) {
				carried.Partials[name] = aggregate
				return true
			}
		}
		return false
	}
	var edited []plan.Partial
	for _, p := range slot.Partials {
		same := func(stored string) bool { return syntax.Canonical(stored) == syntax.Canonical(p.Aggregate) }
		if p.Aggregate != "" && !take(p.Aggregate, same) {
			edited = append(edited, p)
		}
	}
	for _, p := range edited {
		reads := columnsIn(p.Aggregate, slot.Reads)
		if !take(p.Aggregate, func(stored string) bool {
			read := columnsIn(stored, slot.Reads)
			lost := slices.ContainsFunc(read, func(name string) bool { return !slices.Contains(reads, name) })
			return strings.HasPrefix(strings.ToLower(stored), p.Function+"(") && (len(read) > 0 || len(reads) == 0) && !lost
		}) {
			return nil, false
		}
	}
	return carried, true
}

// columnsIn lists those of some lower-case names that an expression has.
func columnsIn(sql string, names []string) []string {
	used := slices.Concat(syntax.Names(strings.ToLower(sql))...)
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(used, name) })
}
