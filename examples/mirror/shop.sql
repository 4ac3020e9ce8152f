-- A PostgreSQL database in Iceberg, and a table that follows one of its own.
--
--   createdb shop && psql shop -f examples/mirror/database.sql
--   DATABASE_URL=postgresql://localhost/shop serac run examples/mirror/shop.sql
--
-- The server needs wal_level = logical. `serac check` says what else it lacks.
CREATE MIRROR shop WITH ('connector' = 'postgres-cdc', 'url' = '${DATABASE_URL}', 'table-name' = 'orders|customers');

CREATE TABLE reports.open_orders AS
SELECT id, customer_id, total FROM shop.orders WHERE status = 'open';
