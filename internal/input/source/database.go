package source

import (
	"context"
	"errors"

	"serac/internal/input/connector"
)

// These are for a source whose Traits say Database. A nil position is the beginning.

// SurveyOf tests the server and lists the source's tables, and changes nothing.
func SurveyOf(ctx context.Context, cfg Config, at *Position) (*Survey, error) {
	s, database, at, err := connectors.Database(cfg, at)
	if err != nil {
		return nil, err
	}
	survey, err := database.Survey(ctx, at)
	return survey, s.Named(err)
}

// StandingOf asks the server how far behind a position is.
func StandingOf(ctx context.Context, cfg Config, at *Position) (Standing, error) {
	s, database, at, err := connectors.Database(cfg, at)
	if err != nil {
		return Standing{}, err
	}
	standing, err := database.Standing(ctx, at)
	return standing, s.Named(err)
}

// Restart gives the position, of a connector with some name, from which every table is copied again. It does no I/O.
func Restart(at *Position, connectorName string) (*Position, error) {
	if at == nil {
		return nil, nil
	}
	return connectors.Find(connectorName).(connector.Restarter).Restart(at)
}

// Remove drops what was made on the server for a position, and says what that was.
func Remove(ctx context.Context, cfg Config, at *Position) ([]string, error) {
	s, database, at, err := connectors.Database(cfg, at)
	if err != nil {
		return nil, err
	}
	removed, err := database.Remove(ctx, at)
	return removed, s.Named(err)
}

// Lasting tells a fault of a database that would stop a run, from an outage.
func Lasting(err error) bool {
	var fault interface{ Lasts() }
	return errors.As(err, &fault)
}
