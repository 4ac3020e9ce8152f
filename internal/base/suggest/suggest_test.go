package suggest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNearest(t *testing.T) {
	known := []string{"path", "format", "csv.field-delimiter", "timestamp.format"}
	for name, want := range map[string]string{"pth": "path", "FORMAT": "format", "delimiter": "csv.field-delimiter", "timestamp-format": "timestamp.format", "colour": ""} {
		require.Equal(t, want, Nearest(name, known), name)
	}
}
