package decode

import "github.com/apache/arrow-go/v18/arrow"

// GoneRows is Parquet for rows that a table has lost. With a key, only a bad value in that rejects one: any other is NULL.
func (d *Decoder) GoneRows(record arrow.RecordBatch, first int64) error {
	if err := d.Parquet(record, first); err != nil || !d.keyed || len(d.rejects) == 0 {
		return err
	}
	indexes, err := d.ParquetColumns(record.Schema().Fields())
	if err != nil {
		return err
	}
	d.Reset()
	record.Retain()
	d.parquet = parquetRows{record: record, first: first}
	copiers := make([]copier, len(indexes))
	for i, c := range d.root.children {
		add := d.copier(c, record.Column(indexes[i]))
		copiers[i] = func(row int) bool {
			if added := add(row); added || c.inKey {
				return added
			}
			c.truncate(d.root.n)
			c.addNull()
			return true
		}
	}
	d.copyRows(copiers)
	return nil
}
