// Command duckdb runs one statement in the DuckDB that Serac links. It is the
// benchmarks' peer, and a program of its own so that it pays for none of Serac's start.
package main

import (
	"context"
	"log"
	"os"

	"serac/internal/sql/duck"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: duckdb STATEMENT")
	}
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(statement string) error {
	db, err := duck.Open(duck.Config{})
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exec(context.Background(), statement)
}
