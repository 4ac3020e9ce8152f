package source

import "bytes"

// Redecode decodes the kept bytes of rejected records under the present options,
// for a source that cannot be read again. The batch needs no Done. A record that
// cannot be decoded safely on its own, which is any in CSV, is a reject with no reason.
func Redecode(cfg Config, raw [][]byte, offsets []int64) (*Batch, error) {
	s, err := newSettings(cfg)
	if err != nil {
		return nil, err
	}
	d := s.newDecoder()
	d.Transcoded = s.encoding != nil
	for i, record := range raw {
		// Part of an object never decodes, but part of a CSV record may.
		if s.formatOf("") == formatJSON && len(bytes.TrimSpace(record)) > 0 {
			d.JSONMessage(record, offsets[i])
		} else {
			d.Refuse(record, offsets[i], "")
		}
	}
	b := &Batch{Partition: s.connector, Origin: s.connector, workspace: &workspace{decoder: d}, unit: "line"}
	b.collect()
	return b, nil
}
