#include "scan.h"

serac_scan *serac_scan_new(void *connection, int64_t batches, int64_t columns) {
	serac_scan *s = calloc(1, sizeof *s);
	s->connection = connection;
	s->batch_count = batches;
	s->batches = calloc(batches + 1, sizeof *s->batches);
	s->outputs = calloc(columns + 1, sizeof *s->outputs);
	s->slices = calloc(columns + 1, sizeof *s->slices);
	s->children = calloc(columns + 1, sizeof *s->children);
	return s;
}

void serac_scan_free(void *scan) {
	serac_scan *s = scan;
	for (int64_t i = 0; i < s->batch_count; i++) {
		if (s->batches[i].release) s->batches[i].release(&s->batches[i]);
	}
	if (s->converted) duckdb_destroy_arrow_converted_schema(&s->converted);
	free(s->batches);
	free(s->outputs);
	free(s->slices);
	free(s->children);
	free(s);
}

static void keep(serac_array *loan) { loan->release = NULL; }

// Points the output at the next rows. They are not copied: the relation's owner keeps the buffers alive.
void serac_scan_next(void *info, void *output) {
	serac_scan *s = duckdb_function_get_init_data(info);
	for (; s->batch < s->batch_count && s->row == s->batches[s->batch].length; s->batch++) s->row = 0;
	if (s->batch == s->batch_count) {
		duckdb_data_chunk_set_size(output, 0);
		return;
	}
	serac_array loan = s->batches[s->batch];
	loan.length -= s->row;
	if (loan.length > (int64_t)duckdb_vector_size()) loan.length = duckdb_vector_size();
	for (int64_t i = 0; i < loan.child_count; i++) {
		serac_array *slice = s->children[i] = &s->slices[i];
		*slice = *loan.children[i];
		slice->offset += s->row;
		slice->length = loan.length;
		if (slice->null_count != 0) slice->null_count = -1; // unknown
	}
	s->row += loan.length;
	loan.children = s->children;
	loan.release = keep;
	if (loan.child_count > 0) {
		void *chunk = NULL, *error = duckdb_data_chunk_from_arrow(s->connection, &loan, s->converted, &chunk);
		if (error) {
			duckdb_function_set_error(info, duckdb_error_data_message(error));
			duckdb_destroy_error_data(&error);
			return;
		}
		for (int64_t i = 0; i < loan.child_count; i++) {
			duckdb_vector_reference_vector(duckdb_data_chunk_get_vector(output, s->outputs[i]), duckdb_data_chunk_get_vector(chunk, i));
		}
		duckdb_destroy_data_chunk(&chunk);
	}
	duckdb_data_chunk_set_size(output, loan.length);
}
