-- One expression a line, over the columns of values.jsonl.
i + j
i - j * 2
-i
b + i
b * 2 - 1
i / j
x / y
d / j
i // j
b // j
x // 2
i % j
mod(b, j)
d + 1.5
d * 1.25
d * j
d - x
-d
i * 1.5
abs(i)
abs(d)
abs(x)
sign(d)
sign(y)
floor(d)
floor(x)
ceil(d)
ceiling(x)
floor(i)
round(x)
round(x, 2)
round(y, 2)
round(d)
round(d, 2)
round(i, 1)
sqrt(abs(x))
ln(abs(x) + 1)
log10(abs(x) + 1)
exp(j)
pow(x, 2)
power(j, 3)
j ^ 2
j ** 2
greatest(i, j, 3)
least(x, y)
greatest(s, 'b')
i = j
i <> 7
i < d
d::DECIMAL(38, 3) < 12.3454
d::DECIMAL(38, 3) IN (12.3454, 2.5)
d::DECIMAL(38, 3) BETWEEN 2.5001 AND 100
x / y > 0.5
y = y
NOT (x <= y)
s = 'a'
s < 'b'
t >= TIMESTAMP '2026-01-01 00:00:00'
t > '2026-01-05 03:04:05.678900'
day < t
i BETWEEN -7 AND 7
i NOT BETWEEN 0 AND 10
i IN (7, -7, NULL)
i NOT IN (7, 8)
s IN ('a', 'Hello, World', '')
i IS NULL
s IS NOT NULL
i IS DISTINCT FROM 7
flag IS NOT DISTINCT FROM NULL
flag IS TRUE
flag AND i > 0
flag OR i > 0
CASE WHEN i > 7 THEN 'large' WHEN i > 0 THEN 'a' END
CASE j WHEN 2 THEN d ELSE i END
CASE WHEN y = 0 THEN NULL ELSE x / y END
if(flag, 1, 2.5)
coalesce(s, 'none')
coalesce(i, j // 1, 0)
ifnull(d, 0)
nullif(i, 7)
nullif(s, '')
i::BIGINT
j::TINYINT
d::INT
d::DECIMAL(9, 1)
d::DOUBLE
x::INT
x::BIGINT
x::FLOAT
x::DECIMAL(12, 2)
b::DOUBLE
i::BOOLEAN
flag::INT
TRY_CAST(b AS INT)
TRY_CAST(d AS DECIMAL(4, 2))
TRY_CAST(x AS SMALLINT)
TRY_CAST(y AS INT)
num::INT
num::DOUBLE
num::DECIMAL(6, 1)
TRY_CAST(s AS INT)
TRY_CAST(num || '７' AS INT)
TRY_CAST(j || '_000' AS INT)
TRY_CAST(j || '_000' AS DOUBLE)
TRY_CAST(s AS DOUBLE)
TRY_CAST(num AS BOOLEAN)
i::STRING
d::STRING
flag::STRING
t::STRING
wall::STRING
day::STRING
t::DATE
day::TIMESTAMP
wall::TIMESTAMP
t::TIMESTAMP_NTZ
t::STRING::TIMESTAMP
day::STRING::DATE
s || '-' || i
'it''s ${HOME} \ ; -- `x`' || chr(10) || s
concat(s, i, NULL, '!')
concat_ws('-', s, num, NULL)
lower(s)
lcase(s)
upper(s)
ucase(s)
length(s)
len(s)
char_length(s)
character_length(s)
substr(s, 2)
substring(s, 2, 3)
substr(s, strpos(s, ',') + 1, abs(j))
left(s, 2)
right(s, 3)
right(s, 0)
trim(s)
ltrim(s)
rtrim(s)
trim(s, 'Hd😀,')
lpad(s, 5, 'xy')
rpad(s, 14, '😀')
repeat(s, 2)
replace(s, 'l', '$1')
split_part(s, ',', 1)
split_part(s, ',', 2)
split_part(s, ', ', 5)
contains(s, 'a')
contains(s, '')
starts_with(s, 'He')
prefix(s, '')
ends_with(s, ',')
suffix(s, num)
strpos(s, ',')
instr(s, 'a')
position('b' IN s)
md5(s)
sha256(s)
s LIKE '_a%'
s LIKE '%\d%'
s NOT LIKE 'a%g'
s ILIKE 'hello%'
s NOT ILIKE '%iσ_'
regexp_matches(s, 'org$')
regexp_matches(s, '(?i)\bworld\b|[[:digit:]]')
regexp_full_match(s, '[^,]+, \w{2,}')
regexp_extract(s, '(\w+)@(x)?(y)?', 1)
regexp_extract(s, '(?P<first>\pL+)')
regexp_replace(s, 'l|a', '_')
regexp_replace(s, '\s+', '_', 'g')
doc->>'a'
doc->>'b'
doc->>'k y'
doc->>1
doc->>2
doc->'b'->'c'->>1
json_extract_string(doc, '$.b.c[2].d')
json_extract_path_text(json_extract(doc, '$.b'), 'c')
(doc::JSON->>'a')::DOUBLE
json_valid(s)
json_valid(doc)
json_valid(doc || '}')
json_valid(doc || ',"a":1')
json_valid(doc || ']')
year(t)
quarter(day)
month(wall)
week(day)
day(t)
dayofmonth(day)
dayofweek(day)
isodow(t)
dayofyear(wall)
hour(t)
minute(wall)
second(t)
extract(hour FROM wall)
date_part('dow', t)
datepart('doy', day)
extract(epoch FROM t)
date_trunc('year', t)
date_trunc('quarter', t)
date_trunc('month', day)
date_trunc('week', t)
date_trunc('day', wall)
date_trunc('hour', t)
datetrunc('minute', t)
date_trunc('second', t)
date_trunc('millisecond', t)
date_diff('year', t, ts)
date_diff('month', day, wall)
date_diff('day', t, ts)
date_diff('hour', t, ts)
datediff('minute', wall, day)
date_diff('second', t, ts)
date_diff('millisecond', t, ts)
time_bucket(INTERVAL '15' MINUTE, t)
time_bucket(INTERVAL '1' DAY, wall)
strftime(t, '%Y-%m-%d %H:%M:%S.%f it''s 100%%')
strftime(day, '%y/%j %I %g')
epoch(t)
epoch(day)
epoch(coalesce(day, DATE '0001-01-01'))
epoch_ms(t)
epoch_us(wall)
epoch_ms(i::BIGINT * 1001)
to_timestamp(i + x)
make_timestamp(i::BIGINT * 1000003)
t + INTERVAL 90 MINUTE
wall - INTERVAL '400 days 1.5 seconds'
day + INTERVAL 1 HOUR
day + j
day - 1
day - DATE '2026-01-01'
now() > ts
get_current_timestamp() > ts
current_timestamp < ts + INTERVAL 36500 DAY
