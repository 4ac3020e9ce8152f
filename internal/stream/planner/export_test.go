package planner

var Aggregates, Volatile, Clocks, Mergeable = aggregates, volatile, clocks, mergeable
