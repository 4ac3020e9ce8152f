package flink

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode"
)

var patternFunctions = map[string]function{
	"~~ !~~ ~~* !~~*": like,
	"regexp_matches": func(c *call) value {
		return c.gives("REGEXP(%s, %s)", c.takes(2, 2).textAt(0), literal(c.pattern()))
	},
	"regexp_full_match": func(c *call) value {
		return c.gives("REGEXP(%s, %s)", c.takes(2, 2).textAt(0), literal(`\A(?:`+c.pattern()+`)\z`))
	},
	"regexp_extract": func(c *call) value {
		var group int64
		if len(c.takes(2, 3).args) == 3 {
			group = c.count(2)
		}
		return c.gives("CASE WHEN %s IS NOT NULL THEN COALESCE(REGEXP_EXTRACT(%[1]s, %s, %d), '') END", c.textAt(0), literal(c.pattern()), group)
	},
	"regexp_replace": replaceMatches,
}

// like is a regular expression, since Flink's LIKE has an escape character and its _ is half of an emoji.
func like(c *call) value {
	x, text := c.textAt(0), c.known(c.args[1], "a LIKE pattern")
	if strings.HasSuffix(c.name, "*") {
		x, text = lower(x), strings.ToLower(text)
	}
	pattern := `(?s)\A`
	for _, r := range text {
		if wild, ok := map[rune]string{'%': ".*", '_': "."}[r]; ok {
			pattern += wild
		} else {
			pattern += escapeRunes([]rune{r})
		}
	}
	matches := c.gives("REGEXP(%s, %s)", x, literal(pattern+`\z`))
	if strings.HasPrefix(c.name, "!") {
		return not(matches)
	}
	return matches
}

func replaceMatches(c *call) value {
	x, pattern, replacement := c.takes(3, 4).textAt(0), c.pattern(), c.known(c.args[2], "a replacement")
	if strings.ContainsAny(replacement, `\$`) {
		c.refuse(`a replacement with \ or $`, "")
	}
	if len(c.args) == 3 { // only the first match
		return c.gives("CASE WHEN REGEXP(%s, %s) THEN REGEXP_EXTRACT(%[1]s, %[3]s, 1) || %[4]s || REGEXP_REPLACE(%[1]s, %[3]s, "+
			"'') ELSE %[1]s END",
			x, literal(pattern), literal(`\A((?s:.*?))(?:`+pattern+`)`), literal(replacement))
	}
	if c.known(c.args[3], "an option") != "g" || regexp.MustCompile(c.args[1].text).MatchString("") {
		c.refuse("regexp_replace() with these options, or a pattern that matches empty text,",
			"only 'g' can, with a pattern that needs a character")
	}
	return c.gives("REGEXP_REPLACE(%s, %s, %s)", x, literal(pattern), literal(replacement))
}

// pattern respells the second argument, in RE2's syntax, for Java. The same text would mean other things there.
func (c *call) pattern() string {
	tree, err := syntax.Parse(c.known(c.args[1], "a pattern"), syntax.Perl)
	if err != nil {
		c.refuse("this pattern", err.Error())
	}
	return javaPattern(tree)
}

var javaAtoms = map[syntax.Op]string{
	syntax.OpNoMatch: `(?!)`, syntax.OpEmptyMatch: `(?:)`, syntax.OpAnyCharNotNL: `[^\n]`, syntax.OpAnyChar: `(?s:.)`,
	syntax.OpBeginLine: `(?<![^\n])`, syntax.OpEndLine: `(?![^\n])`, syntax.OpBeginText: `\A`, syntax.OpEndText: `\z`,
	syntax.OpWordBoundary: `(?:(?<=\w)(?!\w)|(?<!\w)(?=\w))`, syntax.OpNoWordBoundary: `(?:(?<=\w)(?=\w)|(?<!\w)(?!\w))`,
}

func javaPattern(re *syntax.Regexp) string {
	parts := make([]string, len(re.Sub))
	for i, sub := range re.Sub {
		parts[i] = javaPattern(sub)
	}
	repeats := map[syntax.Op]string{syntax.OpStar: "*", syntax.OpPlus: "+", syntax.OpQuest: "?",
		syntax.OpRepeat: strings.Replace(fmt.Sprintf("{%d,%d}", re.Min, re.Max), "-1", "", 1)}
	switch {
	case re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase != 0:
		return "(?iu:" + escapeRunes(re.Rune) + ")"
	case re.Op == syntax.OpLiteral:
		return escapeRunes(re.Rune)
	case re.Op == syntax.OpCharClass && len(re.Rune) > 0:
		class := ""
		for i := 0; i < len(re.Rune); i += 2 {
			class += escapeRunes(re.Rune[i:i+1]) + "-" + escapeRunes(re.Rune[i+1:i+2])
		}
		return "[" + class + "]"
	case re.Op == syntax.OpCharClass:
		return javaAtoms[syntax.OpNoMatch]
	case re.Op == syntax.OpCapture:
		return "(" + parts[0] + ")"
	case re.Op == syntax.OpConcat:
		return strings.Join(parts, "")
	case re.Op == syntax.OpAlternate:
		return "(?:" + strings.Join(parts, "|") + ")"
	case repeats[re.Op] != "":
		return "(?:" + parts[0] + ")" + repeats[re.Op] + map[bool]string{true: "?"}[re.Flags&syntax.NonGreedy != 0]
	}
	return javaAtoms[re.Op]
}

func escapeRunes(runes []rune) string {
	var text strings.Builder
	for _, r := range runes {
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r) || r == ' ':
			text.WriteRune(r)
		case r < unicode.MaxASCII && unicode.IsPrint(r):
			text.WriteString(`\` + string(r))
		default:
			fmt.Fprintf(&text, `\x{%X}`, r)
		}
	}
	return text.String()
}
