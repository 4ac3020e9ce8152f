// The calls of DuckDB's C API that its Go bindings hide behind a build tag or
// leave out. Handles are opaque pointers, so duckdb.h is not needed.
#pragma once
#include <stdint.h>
#include <stdlib.h>

void *duckdb_to_arrow_schema(void *options, void *types, char **names, uint64_t count, void *schema);
void *duckdb_data_chunk_to_arrow(void *options, void *chunk, void *array);
void *duckdb_schema_from_arrow(void *connection, void *schema, void **converted);
void *duckdb_data_chunk_from_arrow(void *connection, void *array, void *converted, void **chunk);
void duckdb_destroy_arrow_converted_schema(void **converted);
void duckdb_connection_get_arrow_options(void *connection, void **options);
void duckdb_destroy_arrow_options(void **options);
int duckdb_execute_prepared_streaming(void *statement, void *result);

typedef struct { uint64_t words[6]; } serac_result;
void *duckdb_fetch_chunk(serac_result result);

// The layout of the Arrow C data interface's ArrowArray.
typedef struct serac_array {
	int64_t length, null_count, offset, buffer_count, child_count;
	void *buffers;
	struct serac_array **children, *dictionary;
	void (*release)(struct serac_array *);
	void *private_data;
} serac_array;

static inline void *serac_fetch(void *result) { return duckdb_fetch_chunk(*(serac_result *)result); }
