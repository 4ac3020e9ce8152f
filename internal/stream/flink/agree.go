package flink

import "serac/internal/stream/plan"

// Whether a step waits for the watermark decides whether it sees late rows. The planner finds that in its
// algebra, and the translation in the query's text. Where the two differ, the tables would too.

// sourceReading is a source, by the name of its view, as some step sees it.
type sourceReading struct {
	view   string
	onTime bool
}

// checkReadings refuses a query that was translated to see other rows than its plan does.
func (t *translator) checkReadings(q Query, retracts bool) {
	planned, byClock := map[sourceReading]int{}, false
	var visit func(node *plan.Node, onTime bool)
	visit = func(node *plan.Node, onTime bool) {
		byClock = byClock || node.ByClock
		if node.Kind == plan.Source {
			planned[sourceReading{node.Name(), onTime}]++
		}
		for _, input := range node.Inputs {
			visit(input, onTime || node.MissesLate())
		}
	}
	visit(q.Result(), false)
	if byClock {
		t.refuse("a step that goes by PROCTIME()", "use an event time")
	}
	agree := !retracts || q.Result().Changing
	for _, s := range t.job.Sources {
		all, onTime := sourceReading{s.View, false}, sourceReading{s.View, true}
		agree = agree && planned[all] > 0 == (t.readings[all] > 0) && planned[onTime] > 0 == (t.readings[onTime] > 0) &&
			(planned[all] == 0 || planned[onTime] == t.readings[onTime])
	}
	if !agree {
		t.refuse("this mix of steps", "one that waits for the watermark here would not there, or the other way round. "+
			"Give each join its bounds on time in its own ON, and compare or order by a source's event time itself")
	}
}
