package mysql

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A statement is what the text of one in the log may mean for tables. It is not parsed, only read as
// far as is plain; what is not plainly harmless counts as having changed every table that it may name.
type statement struct {
	effect effect
	// verb is its first word or two, for messages. Its other text may hold a secret.
	verb string
	// names are those of the tables that it acts on.
	names []name
	// droppedIndexes and added are what one that adjusts does.
	droppedIndexes, added []string

	database string // of its session
	sql      string
	words    words
}

type effect int

const (
	writes effect = iota // any table, or is not known
	harmless
	grants
	begins
	beginsXA
	commits
	rollsBack
	rollsBackPart
	commitsXA
	rollsBackXA
	truncates
	createsIfAbsent
	adjusts // and keeps each row as it is
	changes // the tables that it names
	dropsDatabase
)

type name struct{ schema, table string }

// mayBe allows for letter case, and for a session whose character set is not UTF-8.
func mayBe(written, real string) bool {
	foreign := func(r rune) bool { return r >= utf8.RuneSelf }
	return strings.EqualFold(written, real) || !utf8.ValidString(written) && strings.ContainsFunc(real, foreign)
}

func (s statement) mayName(schema, table string) bool {
	return slices.ContainsFunc(s.names, func(n name) bool { return mayBe(n.schema, schema) && mayBe(n.table, table) })
}

// concerns tells whether it was run in a database, or mentions it.
func (s statement) concerns(database string) bool {
	// Where a string with a backslash ends depends on the session's sql_mode.
	return mayBe(s.database, database) || s.words.escape() && strings.Contains(strings.ToLower(s.sql), strings.ToLower(database)) ||
		slices.ContainsFunc(s.words, func(w word) bool { return w.kind != text && mayBe(w.text, database) })
}

func readStatement(sql, database string) statement {
	s := statement{database: database, sql: sql, words: wordsOf(sql)}
	w := s.words
	if w.take("SET", "STATEMENT") { // MariaDB's settings for one statement
		w = w[slices.IndexFunc(w, func(w word) bool { return w.is("FOR") })+1:]
	}
	if len(w) == 0 {
		s.effect = harmless
		return s
	}
	s.verb = strings.ToUpper(w[0].text)
	switch {
	case w.take("BEGIN"):
		s.effect = begins
	case w.take("COMMIT"):
		s.effect = commits
	case w.take("ROLLBACK", "TO"):
		s.effect = rollsBackPart
	case w.take("ROLLBACK"):
		s.effect = rollsBack
	case w.take("XA", "START"):
		s.effect = beginsXA
	case w.take("XA", "COMMIT"):
		s.effect = commitsXA
	case w.take("XA", "ROLLBACK"):
		s.effect = rollsBackXA
	case w.takeAny("GRANT", "REVOKE"):
		s.effect = grants
	case w.takeAny("XA", "SAVEPOINT", "RELEASE", "FLUSH", "ANALYZE", "OPTIMIZE", "REPAIR", "SET", "INSTALL", "UNINSTALL"):
		s.effect = harmless
	case w.take("TRUNCATE"):
		w.take("TABLE")
		s.effect, s.names = truncates, []name{w.name(database)}
	case w.takeAny("CREATE", "ALTER", "DROP", "RENAME"):
		s.readDDL(w)
	}
	return s
}

func (s *statement) readDDL(w words) {
	replaces := w.take("OR", "REPLACE")
	w.take("ONLINE")
	ignores := w.take("IGNORE") // which deletes the rows that a new key has no room for
	creates := s.verb == "CREATE" && !replaces
	s.effect = changes
	switch {
	case w.takeAny("DATABASE", "SCHEMA") && (s.verb == "DROP" || replaces):
		w.takeIf()
		s.effect, s.names = dropsDatabase, []name{w.name("")}
	case w.takeAny("TABLE", "TABLES"):
		conditional, verb := w.takeIf(), s.verb
		s.verb += " TABLE"
		if verb == "DROP" || verb == "RENAME" {
			for s.names = []name{w.name(s.database)}; len(w) > 0; {
				s.names = append(s.names, w.name(s.database))
			}
			return
		}
		s.names = []name{w.name(s.database)}
		if creates && conditional && !w.has("SELECT") {
			s.effect = createsIfAbsent
		} else if verb == "ALTER" {
			s.readAlter(w, ignores)
		}
	case w.take("UNIQUE", "INDEX") || w.take("INDEX"):
		unique := s.words.has("UNIQUE") // it may become the key
		w.takeIf()
		index := w.name("").table
		w = w[slices.IndexFunc(w, func(w word) bool { return w.is("ON") })+1:]
		s.verb, s.names = s.verb+" INDEX", []name{w.name(s.database)}
		if !unique {
			s.effect = adjusts
		}
		if !creates {
			s.droppedIndexes = []string{index}
		}
	default: // a view, a routine, a user, a temporary table
		s.effect = harmless
	}
}

func (s *statement) readAlter(w words, ignores bool) {
	plain := !ignores && !w.escape()
	for _, clause := range w.clauses() {
		plain = plain && s.readClause(clause)
	}
	// A new column may get a default from another clause.
	if plain && (s.added == nil || !w.has("ALTER")) {
		s.effect = adjusts
	}
	for len(w) > 0 {
		if w.take("TABLE") { // which a partition is exchanged with, or made of
			s.names = append(s.names, w.name(s.database))
		} else {
			w = w[1:]
		}
	}
}

// readClause tells whether one of ALTER TABLE's keeps each row as it is.
func (s *statement) readClause(w words) bool {
	switch {
	case w.has("PARTITION", "PARTITIONING", "TABLESPACE"):
		return false
	case w.takeAny("COMMENT", "ALGORITHM", "LOCK", "AUTO_INCREMENT", "ROW_FORMAT"):
		return len(w) == 1 || len(w) == 2 && w[0].text == "="
	case w.take("FORCE"), w.take("DISABLE", "KEYS"), w.take("ENABLE", "KEYS"):
		return len(w) == 0
	case w.take("ALTER"): // a default, or whether something is visible or enforced
		return true
	case w.take("DROP", "INDEX"), w.take("DROP", "KEY"):
		w.takeIf()
		s.droppedIndexes = append(s.droppedIndexes, w.name("").table)
		return true
	case w.take("DROP", "FOREIGN"), w.take("DROP", "CHECK"):
		return true
	case !w.take("ADD"):
		return false
	case w.takeAny("INDEX", "KEY", "FULLTEXT", "SPATIAL", "FOREIGN", "CHECK", "CONSTRAINT"):
		return !w.has("PRIMARY", "UNIQUE")
	}
	w.take("COLUMN")
	fills := w.has("IF", "NOT", "AS", "FIRST", "AFTER", "KEY", "UNIQUE", "AUTO_INCREMENT", "SERIAL", "PERIOD", "SYSTEM", "TIMESTAMP")
	if fills || len(w) < 2 || w[0].kind == mark { // an old setting makes a TIMESTAMP NOT NULL, and fills it
		return false
	}
	if at := slices.IndexFunc(w, func(w word) bool { return w.is("DEFAULT") }); at >= 0 {
		if rest := w[at+1:]; !rest.take("NULL") || rest.has("DEFAULT") {
			return false
		}
	}
	s.added = append(s.added, w[0].text)
	return true
}
