package algebra

import "slices"

// A stage keeps its inputs, so each condition goes as far down as it can. Those that read a query around the step stay
// where they are: what is below them is then computed once for all of that query's rows.

// split gives the conditions that read only some columns, and the others.
func split(conditions []Expr, columns []*Column) (within, others []Expr) {
	for _, c := range conditions {
		if Within(c.Reads, columns) {
			within = append(within, c)
		} else {
			others = append(others, c)
		}
	}
	return within, others
}

func filtered(r Rel, conditions []Expr) Rel {
	if len(conditions) == 0 {
		return r
	}
	if below, ok := r.(*Filter); ok {
		return &Filter{below.Input, slices.Concat(below.Conditions, conditions)}
	}
	return &Filter{r, conditions}
}

// push gives a step's rows that meet some conditions. done has the shared steps that it has been through.
func (b *Builder) push(r Rel, conditions []Expr, done map[*Shared]bool) Rel {
	if f, ok := r.(*Filter); ok {
		return b.push(f.Input, slices.Concat(f.Conditions, conditions), done)
	}
	into := func(input *Rel) {
		var below []Expr
		below, conditions = split(conditions, (*input).Columns())
		*input = b.push(*input, below, done)
	}
	switch step := r.(type) {
	case *Extend:
		into(&step.Input)
	case *Aggregate:
		step.Input = b.push(step.Input, nil, done)
	case *Over:
		step.Input = b.push(step.Input, nil, done)
	case *Windows:
		step.Input = b.push(step.Input, nil, done)
	case *Match:
		step.Input = b.push(step.Input, nil, done)
	case *Union:
		for i, branch := range step.Branches {
			step.Branches[i] = b.push(branch, nil, done)
		}
	case *Shared:
		if !done[step] {
			done[step], step.Input = true, b.push(step.Input, nil, done)
		}
	case *Join:
		if step.plain() {
			return b.reorder(step, conditions, done)
		}
		var right []Expr
		if step.Kind != Full && !step.AsOf {
			right, step.On = split(step.On, step.Right.Columns())
		}
		if step.Right = b.push(step.Right, right, done); step.Kind == Full {
			step.Left = b.push(step.Left, nil, done)
		} else {
			into(&step.Left)
		}
	}
	return filtered(r, conditions)
}

// flatten lists the inputs of a tree of inner joins, and its conditions.
func flatten(r Rel) (items []Rel, conditions []Expr) {
	switch step := r.(type) {
	case *Filter:
		items, conditions = flatten(step.Input)
		return items, append(conditions, step.Conditions...)
	case *Join:
		if step.plain() {
			left, before := flatten(step.Left)
			right, after := flatten(step.Right)
			return slices.Concat(left, right), slices.Concat(before, after, step.On)
		}
	}
	return []Rel{r}, nil
}

// reorder joins a tree's inputs in the order in which they are written, but for starting with a stream,
// and putting off an input until there is an equality to join it by.
func (b *Builder) reorder(tree *Join, conditions []Expr, done map[*Shared]bool) Rel {
	all := tree.Columns()
	items, own := flatten(tree)
	conditions = slices.Concat(own, conditions)
	for i, item := range items {
		var below []Expr
		below, conditions = split(conditions, item.Columns())
		items[i] = b.push(item, below, done)
	}
	var joined Rel
	for len(items) > 0 {
		var have []*Column
		if joined != nil {
			have = joined.Columns()
		}
		at := b.next(items, have, all, conditions)
		if joined == nil {
			joined = items[at]
		} else {
			j := &Join{Kind: Inner, Left: joined, Right: items[at]}
			j.On, conditions = split(conditions, j.Columns())
			joined = j
		}
		items = slices.Delete(items, at, at+1)
	}
	return filtered(joined, conditions)
}

// next picks the input to join to some columns. all are those of the whole tree.
func (b *Builder) next(items []Rel, have, all []*Column, conditions []Expr) int {
	ready := func(item Rel) bool { return Within(Among(Free(item), all), have) }
	fits := func(item Rel) bool {
		if have == nil {
			return ready(item) && Streams(item)
		}
		return ready(item) && (len(Among(Free(item), have)) > 0 || slices.ContainsFunc(b.Across(conditions, have, item.Columns()), Comparison.Equates))
	}
	if at := slices.IndexFunc(items, fits); at >= 0 {
		return at
	}
	return slices.IndexFunc(items, ready)
}
