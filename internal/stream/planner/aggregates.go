package planner

import (
	"slices"
	"strings"

	"serac/internal/sql/sqltree"
)

// aggregates are DuckDB's functions that aggregate, macros over them included. Asking
// for them would take a fifth of a small job's time, so a test holds the list to DuckDB's.
var aggregates = strings.Fields(`any_value approx_count_distinct approx_quantile approx_top_k arbitrary
	arg_max arg_max_null arg_max_nulls_last arg_min
	arg_min_null arg_min_nulls_last argmax argmin array_agg avg bit_and bit_or bit_xor bitstring_agg bool_and bool_or
	combine_aggr corr count count_if count_star countif covar_pop covar_samp decimal_average entropy favg first fsum geomean
	geometric_mean group_concat histogram histogram_exact json_group_array json_group_object json_group_structure kahan_sum
	kurtosis kurtosis_pop last list listagg lttb mad max max_by mean median min min_by mode product quantile quantile_cont
	quantile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy
	reservoir_quantile sem skewness stddev stddev_pop stddev_samp string_agg sum sum_no_overflow sumkahan var_pop var_samp
	variance variant_group_array variant_group_object wavg weighted_avg`)

// ignoreRepeats are the aggregates that give the same result however often a row comes.
var ignoreRepeats = strings.Fields(`min max bool_and bool_or bit_and bit_or arg_min arg_max argmin argmax min_by max_by
	any_value approx_count_distinct`)

// The functions whose result does not follow from their arguments. The same test holds these to DuckDB's.
var (
	// volatile ones must be called once for each row.
	volatile = strings.Fields(`current_connection_id current_query current_query_id current_transaction_id currval error gen_random_uuid
		nextval random setseed setval sleep_ms stats uuid uuidv4 uuidv7 vector_type write_log`)
	// clocks give one value in a statement, and another in the next.
	clocks = strings.Fields(`age ago current_date current_localtime current_localtimestamp get_current_time get_current_timestamp now
		today transaction_timestamp txid_current`)
)

func functionIn(n sqltree.Node, names []string) bool {
	return n.Class() == "FUNCTION" && slices.Contains(names, strings.ToLower(n.Text("function_name")))
}

func isAggregate(n sqltree.Node) bool { return functionIn(n, aggregates) }

// calls tells whether an expression calls one of some functions.
func calls(expr sqltree.Node, names []string) bool {
	return expr.Has(func(n sqltree.Node) bool { return functionIn(n, names) })
}
