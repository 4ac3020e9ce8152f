package macros

import (
	"context"
	"errors"

	"serac/internal/sql/duck"
	"serac/internal/sql/pattern"
)

// installPatterns defines what the SQL of package pattern calls.
func installPatterns(ctx context.Context, conn *duck.Conn) error {
	return errors.Join(
		conn.DB().RegisterList("serac_pattern_scan", pattern.Scan),
		conn.DB().RegisterList("serac_pattern_choose", pattern.Choose),
		conn.Exec(ctx, `
CREATE MACRO serac_pattern_time(t TIMESTAMPTZ) AS epoch_us(t), (t TIMESTAMP) AS epoch_us(t), (t DATE) AS epoch_us(t),
	(t) AS error('WITHIN needs a timestamp first in ORDER BY, and this is ' || typeof(t) ||
		'; convert it first, as with to_timestamp() or epoch_ms()')::BIGINT`))
}
