CREATE TABLE customers (id bigint PRIMARY KEY, name text NOT NULL, tags text[]);
CREATE TABLE orders (
  id bigint PRIMARY KEY,
  customer_id bigint REFERENCES customers,
  status text NOT NULL,
  total numeric(10, 2),
  placed timestamptz NOT NULL DEFAULT now()
);

INSERT INTO customers VALUES (1, 'First customer', '{new}'), (2, 'Second customer', '{}');
INSERT INTO orders VALUES (10, 1, 'open', 25.00), (11, 1, 'shipped', 9.90), (12, 2, 'open', 120.50);
