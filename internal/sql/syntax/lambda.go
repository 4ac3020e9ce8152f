package syntax

import (
	"slices"
	"strings"
)

// lambda is one of DuckDB's, or a list comprehension. Its parts are ranges of tokens.
type lambda struct {
	names []string
	// head is the word before the names.
	head   int
	scopes [][2]int
	// list is what the first name is an element of, and the second a place in. It is empty where they are something else.
	list [2]int
}

var overElements = strings.Fields("apply array_apply array_filter array_transform filter list_apply list_filter list_transform")

// lambdas finds those that begin among some tokens.
func (w words) lambdas(from, to int) (found []lambda) {
	for i := from; i < to; i++ {
		if !w.all[i].isAny("LAMBDA", "FOR") {
			continue
		}
		l, open, last := lambda{head: i}, w.opening(i), i-1
		for more := true; more && w.word(last+2).isName(); more = w.word(last + 1).is(",") {
			last += 2
			l.names = append(l.names, lower(w.word(last)))
		}
		switch {
		case open >= 0 && w.all[i].is("LAMBDA"):
			if l.scopes = [][2]int{{last + 2, w.nextOf(last+2, ",")}}; slices.Contains(overElements, w.called(open-1)) && i > open+1 {
				l.list = [2]int{open + 1, i - 1}
			}
		case w.word(open).is("["):
			l.list = [2]int{last + 2, w.nextOf(last+2, "IF")}
			l.scopes = [][2]int{{open + 1, i}, {l.list[1], w.closing(open)}}
		}
		if l.names != nil && l.scopes != nil {
			found = append(found, l)
		}
	}
	return found
}

// uses are the tokens that read its parameters.
func (l lambda) uses(w words) (at []int) {
	for _, scope := range l.scopes {
		for i := scope[0]; i < scope[1]; i++ {
			if slices.Contains(l.names, lower(w.word(i))) && w.isValue(i) {
				at = append(at, i)
			}
		}
	}
	return at
}

// renameLambdas puts a prefix before each name that a lambda binds.
func renameLambdas(w words, prefix string) Text {
	renamed := map[int]bool{}
	for _, l := range w.lambdas(0, len(w.all)) {
		for n := range l.names {
			renamed[l.head+1+2*n] = true
		}
		for _, i := range l.uses(w) {
			renamed[i] = true
		}
	}
	var edits []Edit
	for i, t := range w.all {
		if name := lower(t); renamed[i] && !strings.HasPrefix(name, "serac_") {
			edits = append(edits, Edit{t.start, t.end, Generated(w.place(i), quoteName(prefix+name))})
		}
	}
	return w.text.Replace(edits...)
}

// within wraps a call, which is the tokens from start to end, in each lambda whose parameters it can read.
func (p *treeParser) within(lambdas []lambda, call *Expr, start, end int) *Expr {
	w, at := words{all: p.tokens}, p.at
	defer func() { p.tokens, p.at = w.all, at }()
	span := func(l lambda) int { return l.scopes[len(l.scopes)-1][1] - l.scopes[0][0] }
	for _, l := range slices.SortedFunc(slices.Values(lambdas), func(a, b lambda) int { return span(a) - span(b) }) {
		switch {
		case !slices.ContainsFunc(l.scopes, func(s [2]int) bool { return s[0] <= start && start < s[1] }):
		case l.list[0] < l.list[1]:
			p.tokens, p.at = w.all[:l.list[1]], l.list[0]
			call = &Expr{Kind: InLambda, Pos: call.Pos, Written: call.Written, Path: l.names, Args: []*Expr{call, p.opaque()}}
		case slices.ContainsFunc(l.uses(w), func(i int) bool { return start < i && i < end }):
			call = &Expr{Kind: InLambda, Pos: call.Pos, Written: call.Written}
		}
	}
	return call
}
