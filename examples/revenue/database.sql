CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL);
CREATE TABLE orders (
  id bigint PRIMARY KEY,
  customer_id bigint NOT NULL REFERENCES customers,
  status text NOT NULL,
  total numeric(10, 2) NOT NULL,
  placed timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers VALUES (1, 'First customer'), (2, 'Second customer'), (3, 'Third customer');
INSERT INTO orders VALUES
  (10, 1, 'paid', 25.00, '2026-01-05 09:05:00+00'),
  (11, 1, 'paid', 9.90, '2026-01-05 09:40:00+00'),
  (12, 2, 'paid', 120.50, '2026-01-05 09:20:00+00'),
  (13, 3, 'open', 60.00, '2026-01-05 09:50:00+00');
