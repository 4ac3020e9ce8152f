// vectorValues is plainValues in AVX2. It changes a column only once its value is whole.
// The one pointer that it writes needs no barrier, since a chain's map keeps every key alive.

#include "go_asm.h"
#include "textflag.h"

#define TWICE(name, word) DATA name<>+0(SB)/8, $word; DATA name<>+8(SB)/8, $word
#define BYTES16(name, word) TWICE(name, word); GLOBL name<>(SB), RODATA|NOPTR, $16
#define BYTES32(name, word) TWICE(name, word); DATA name<>+16(SB)/8, $word; DATA name<>+24(SB)/8, $word; GLOBL name<>(SB), RODATA|NOPTR, $32

BYTES32(controls, 0x1f1f1f1f1f1f1f1f)
BYTES32(quotes, 0x2222222222222222)
BYTES32(colons, 0x3a3a3a3a3a3a3a3a)
BYTES32(spaces, 0x2020202020202020)
BYTES32(commas, 0x2c2c2c2c2c2c2c2c)
BYTES32(closers, 0x7d7d7d7d7d7d7d7d)
BYTES32(zeros, 0x3030303030303030)
BYTES32(nines, 0x0909090909090909)
BYTES16(tens, 0x010a010a010a010a)
BYTES16(hundreds, 0x0001006400010064)
BYTES16(myriads, 0x0001271000012710)

// The sixteen bytes from n on are the shuffle that moves n digits to the end.
DATA toEnd<>+0(SB)/8, $0xf0f0f0f0f0f0f0f0
DATA toEnd<>+8(SB)/8, $0xf0f0f0f0f0f0f0f0
DATA toEnd<>+16(SB)/8, $0x0706050403020100
DATA toEnd<>+24(SB)/8, $0x0f0e0d0c0b0a0908
GLOBL toEnd<>(SB), RODATA|NOPTR, $32

// The sixteen bytes from n on are -1, but for the last n.
TWICE(allBut, 0xffffffffffffffff)
GLOBL allBut<>(SB), RODATA|NOPTR, $32

#define AT SI       // the start of the key
#define VALUE DI    // how far its value has been read
#define PREVIOUS R8
#define KEY R9
#define COLUMN R10
#define ROW R11
#define FOUND R12
#define MARKS R13

#define WORD_TRUE 0x65757274
#define WORD_NULL 0x6c6c756e
#define WORD_FALSE 0x65736c6166

#define LEN 8
#define CAP 16

// STOPS has a bit in AX for each byte of Y0 that is not plain text.
#define STOPS \
	VPCMPGTB  controls<>(SB), Y0, Y1       \
	VPCMPEQB  quotes<>(SB), Y0, Y2         \
	VPCMPEQB  marks_special(MARKS), Y0, Y3 \
	VPOR      Y2, Y3, Y2                   \
	VPANDN    Y1, Y2, Y1                   \
	VPMOVMSKB Y1, AX                       \
	XORL      $-1, AX

// DIGITS has the values of some bytes in X0, and a bit in AX for each that is no digit, and for all beyond them.
#define DIGITS(from) \
	VMOVDQU   from, X0            \
	VPSUBB    zeros<>(SB), X0, X0 \
	VPMINUB   nines<>(SB), X0, X1 \
	VPCMPEQB  X0, X1, X1          \
	VPMOVMSKB X1, AX              \
	NOTL      AX

// EIGHTS has the value of the first eight digits of X0 in the low half of AX, and that of the others in the high half.
#define EIGHTS \
	VPMADDUBSW tens<>(SB), X0, X0     \
	VPMADDWD   hundreds<>(SB), X0, X0 \
	VPACKUSDW  X0, X0, X0             \
	VPMADDWD   myriads<>(SB), X0, X0  \
	VMOVQ      X0, AX

// WHERE has a bit in a register for each byte of Y0 that is as those of a constant.
#define WHERE(bytes, register) \
	VPCMPEQB  bytes<>(SB), Y0, Y1 \
	VPMOVMSKB Y1, register

// ENDS stops unless a value may end here.
#define ENDS \
	MOVBLZX (VALUE), DX             \
	CMPB    DX, marks_next(MARKS)   \
	JEQ     3(PC)                   \
	CMPB    DX, marks_closer(MARKS) \
	JNE     stop

// func vectorValues(m *marks, zone *localZone, chain *keyChain, previous *key, text *byte, row int) (last *key, size, found int)
TEXT ·vectorValues(SB), NOSPLIT, $0-72
	MOVQ m+0(FP), MARKS
	MOVQ previous+24(FP), KEY
	MOVQ text+32(FP), VALUE
	MOVQ row+40(FP), ROW
	XORL FOUND, FOUND
	JMP  next

added:
	INCQ column_n(COLUMN)
	INCQ FOUND

next:
	MOVQ    KEY, PREVIOUS
	MOVQ    VALUE, AT
	MOVQ    key_next(KEY), KEY
	TESTQ   KEY, KEY
	JEQ     recall
	VMOVDQU (AT), Y0
	VPXOR   key_words(KEY), Y0, Y0
	VPTEST  key_masks(KEY), Y0
	JNE     recall

known:
	ADDQ    (key_text+LEN)(KEY), VALUE
	MOVBLZX (key_plain+plainRule_kind)(KEY), R14
	CMPL    R14, $const_plainUnwanted
	JEQ     unwanted
	TESTL   R14, R14
	JEQ     stop
	MOVQ    key_column(KEY), COLUMN
	CMPQ    ROW, column_n(COLUMN)
	JNE     stop
	CMPL    (VALUE), $WORD_NULL
	JEQ     null
	CMPL    R14, $const_plainDouble
	JAE     number
	CMPL    R14, $const_plainTime
	JEQ     time
	JA      bool
	CMPL    R14, $const_plainBareText
	JEQ     bare
	CMPB    (VALUE), $'"'
	JNE     stop
	INCQ    VALUE

text:
	MOVQ column_bytes(COLUMN), DX
	MOVQ (column_bytes+LEN)(COLUMN), BX

moreText:
	LEAQ    32(BX), CX
	CMPQ    CX, (column_bytes+CAP)(COLUMN)
	JA      stop
	VMOVDQU (VALUE), Y0
	VMOVDQU Y0, (DX)(BX*1)
	STOPS
	JNE     textEnds
	MOVQ    CX, BX
	ADDQ    $32, VALUE
	JMP     moreText

textEnds:
	TZCNTL AX, AX
	ADDQ   AX, VALUE
	ADDQ   AX, BX
	CMPL   R14, $const_plainBareText
	JEQ    bareEnds
	CMPB   (VALUE), $'"'
	JNE    stop
	INCQ   VALUE

addText:
	MOVQ (column_offsets+LEN)(COLUMN), CX
	CMPQ CX, (column_offsets+CAP)(COLUMN)
	JAE  stop
	MOVQ column_offsets(COLUMN), DX
	MOVL BX, (DX)(CX*4)
	INCQ CX
	MOVQ CX, (column_offsets+LEN)(COLUMN)
	MOVQ BX, (column_bytes+LEN)(COLUMN)
	JMP  added

bare: // an empty field is NULL, and one of spaces may be part of an empty row
	MOVBLZX (VALUE), AX
	CMPB    AX, $' '
	JBE     stop
	CMPB    AX, marks_next(MARKS)
	JNE     text
	JMP     stop

bareEnds:
	ENDS
	JMP addText

number: // R15 becomes -1 for a minus, BX the digits before the point, and CX those after it
	XORL    R15, R15
	CMPB    (VALUE), $'-'
	SETEQ   R15
	ADDQ    R15, VALUE
	NEGQ    R15
	DIGITS((VALUE))
	TZCNTL  AX, BX
	JEQ     stop
	CMPL    BX, $1
	SETHI   CX
	CMPB    (VALUE), $'0'
	SETEQ   DX
	TESTB   CX, DX
	JNE     stop
	LEAQ    toEnd<>(SB), DX
	ADDQ    BX, VALUE
	CMPB    (VALUE), $'.'
	JEQ     point
	VPSHUFB (DX)(BX*1), X0, X0
	XORL    CX, CX

digits:
	ENDS
	CMPL   R14, $const_plainUnwanted
	JEQ    next
	EIGHTS
	MOVL   AX, DX
	SHRQ   $32, AX
	IMUL3Q $100000000, DX, DX
	ADDQ   DX, AX
	LEAQ   ·powersOfTen(SB), DX
	CMPL   R14, $const_plainDouble
	JEQ    double
	MOVQ   (key_plain+plainRule_scale)(KEY), R14
	ADDQ   R14, BX
	CMPQ   BX, $const_maxPlainDigits
	JA     stop
	SUBQ   CX, R14
	JB     stop
	IMULQ  (DX)(R14*8), AX
	XORQ   R15, AX
	SUBQ   R15, AX
	CMPQ   AX, (key_plain+plainRule_min)(KEY)
	JLT    stop
	CMPQ   AX, (key_plain+plainRule_max)(KEY)
	JGT    stop

addWord: // AX, and for a decimal its sign after it
	MOVQ (column_words+LEN)(COLUMN), CX
	MOVQ column_stride(COLUMN), BX
	ADDQ CX, BX
	CMPQ BX, (column_words+CAP)(COLUMN)
	JA   stop
	MOVQ BX, (column_words+LEN)(COLUMN)
	CQO
	MOVQ column_words(COLUMN), R15
	MOVQ DX, -8(R15)(BX*8)
	MOVQ AX, (R15)(CX*8)
	JMP  added

point:
	BLSRL   AX, AX
	TZCNTL  AX, AX
	CMPL    AX, $16
	JA      stop
	MOVL    AX, CX
	SUBL    BX, CX
	ADDQ    CX, VALUE
	DECL    CX
	JEQ     stop
	VMOVDQU (DX)(AX*1), X1
	LEAQ    allBut<>(SB), DX
	VPADDB  (DX)(CX*1), X1, X1 // the digits before the point move up into its place
	VPSHUFB X1, X0, X0
	JMP     digits

double: // both operands are exact, so the quotient is correctly rounded
	MOVQ       AX, BX
	SHRQ       $53, BX
	JNE        stop
	VCVTSI2SDQ AX, X0, X0
	VCVTSI2SDQ (DX)(CX*8), X1, X1
	VDIVSD     X1, X0, X0
	VMOVQ      X0, AX
	SHLQ       $63, R15
	ORQ        R15, AX
	JMP        addWord

time: // of the minute, and with any offset, that the column saw last
	MOVBLZX marks_quotes(MARKS), R14
	TESTL   R14, R14
	JEQ     3(PC)
	CMPB    (VALUE), $'"'
	JNE     stop
	ADDQ    R14, VALUE
	VMOVDQU (VALUE), X0
	VPXOR   (column_minute+minuteCache_text)(COLUMN), X0, X0
	VPTEST  X0, X0
	JNE     stop
	CMPB    (column_minute+minuteCache_valid)(COLUMN), $0
	JEQ     stop
	CMPB    16(VALUE), $':'
	JNE     stop
	MOVBLZX 17(VALUE), BX
	MOVBLZX 18(VALUE), CX
	SUBL    $'0', BX
	SUBL    $'0', CX
	CMPL    BX, $5
	JA      stop
	CMPL    CX, $9
	JA      stop
	LEAQ    (BX)(BX*4), BX
	LEAQ    (CX)(BX*2), BX
	IMUL3Q  $1000000, BX, BX
	ADDQ    (column_minute+minuteCache_wall)(COLUMN), BX
	ADDQ    $19, VALUE
	CMPB    (VALUE), $'.'
	JNE     zone
	DIGITS(1(VALUE))
	TZCNTL  AX, CX
	JEQ     stop
	LEAQ    1(VALUE)(CX*1), VALUE
	LEAQ    allBut<>+16(SB), DX
	SUBQ    CX, DX
	VPAND   (DX), X0, X0
	VPSLLDQ $2, X0, X0 // so the first eight digits are microseconds
	EIGHTS
	MOVL    AX, AX
	ADDQ    AX, BX

zone:
	MOVQ BX, AX
	CMPB column_kind(COLUMN), $const_kindWallClock
	JEQ  timeEnds
	INCQ VALUE
	CMPB -1(VALUE), $'Z'
	JEQ  timeEnds
	DECQ VALUE
	MOVQ (VALUE), CX
	SHLQ $16, CX
	JEQ  stop
	CMPQ CX, (column_minute+minuteCache_offsetText)(COLUMN)
	JNE  local
	SUBQ (column_minute+minuteCache_offset)(COLUMN), AX
	ADDQ $6, VALUE
	JMP  timeEnds

local:
	MOVQ zone+8(FP), DX
	CMPQ AX, localZone_from(DX)
	JLT  stop
	CMPQ AX, localZone_to(DX)
	JGE  stop
	SUBQ localZone_offset(DX), AX

timeEnds:
	TESTL R14, R14
	JEQ   wordEnds
	CMPB  (VALUE), $'"'
	JNE   stop
	INCQ  VALUE
	JMP   addWord

bool:
	XORL  AX, AX
	MOVQ  (VALUE), BX
	CMPL  BX, $WORD_TRUE
	SETEQ AX
	SHLQ  $24, BX
	MOVQ  $(WORD_FALSE<<24), CX
	CMPQ  BX, CX
	SETEQ CX
	ORB   AX, CX
	JEQ   stop
	ADDQ  $5, VALUE
	SUBQ  AX, VALUE

wordEnds:
	ENDS
	JMP addWord

null: // it has a zero or an empty text too, for which there must be room first
	CMPB marks_quotes(MARKS), $0
	JEQ  stop
	CMPB column_required(COLUMN), $0
	JNE  stop
	ADDQ $4, VALUE
	ENDS
	MOVQ (column_words+LEN)(COLUMN), AX
	ADDQ column_stride(COLUMN), AX
	CMPQ AX, (column_words+CAP)(COLUMN)
	JA   stop
	MOVQ (column_offsets+CAP)(COLUMN), AX
	DECQ AX // a column with no offsets passes, as the greatest number
	CMPQ AX, (column_offsets+LEN)(COLUMN)
	JB   stop
	MOVQ (column_nulls+LEN)(COLUMN), CX
	CMPQ CX, (column_nulls+CAP)(COLUMN)
	JAE  stop
	MOVQ column_nulls(COLUMN), DX
	MOVL ROW, (DX)(CX*4)
	INCQ (column_nulls+LEN)(COLUMN)
	XORL AX, AX
	MOVQ (column_bytes+LEN)(COLUMN), BX
	CMPL R14, $const_plainText
	JEQ  addText
	JMP  addWord

recall: // as recentKeys.recall does
	MOVQ    chain+16(FP), R10
	TESTQ   R10, R10
	JEQ     stop
	LEAQ    keyChain_start(R10), AX
	CMPQ    AX, PREVIOUS
	SETEQ   AX
	CMPB    (AT), $'{'
	SETEQ   BX
	CMPB    AX, BX
	JNE     stop
	MOVQ    keyChain_recent(R10), R10
	TESTQ   R10, R10
	JEQ     stop
	VMOVDQU (AT), Y0
	WHERE(colons, R15)
	TZCNTL  R15, CX
	JCS     stop
	XORL    AX, AX
	MOVL    CX, DX
	SUBL    $8, DX
	CMOVLCS AX, DX
	SHLL    $3, CX
	BZHIQ   CX, (AT), AX
	BZHIQ   CX, (AT)(DX*1), BX
	SHRL    $1, DX
	BZHIQ   CX, (AT)(DX*1), DX
	MOVQ    $const_odd, R14
	MOVQ    recentKeys_rehashes(R10), CX
	LEAQ    3(CX)(CX*1), CX
	IMULQ   R14, CX
	IMULQ   R14, AX
	ADDQ    DX, AX
	IMULQ   R14, AX
	ADDQ    BX, AX
	IMULQ   CX, AX
	SHRQ    $(64-const_recentBits), AX
	MOVQ    recentKeys_slots(R10)(AX*8), KEY
	TESTQ   KEY, KEY
	JEQ     stop
	VPXOR   key_words(KEY), Y0, Y1
	VPTEST  key_masks(KEY), Y1
	JNE     stop
	MOVQ    KEY, key_next(PREVIOUS)
	CMPB    (key_plain+plainRule_kind)(KEY), $const_plainUnwanted
	JNE     known

	// Out of order, the processor cannot guess what kind of value is next, and its wrong guesses cost more than the reading.
	// So a value that ends within Y0 is tried as every kind at once. R15 has the bit of its first byte, and R14 that after its last.
	WHERE(spaces, AX)
	BLSIL  R15, R15
	LEAL   (AX)(R15*2), R15
	ANDNL  R15, AX, R15
	TZCNTL R15, CX
	CMPQ   CX, (key_text+LEN)(KEY)
	JNE    known
	WHERE(commas, AX)
	WHERE(closers, BX)
	ORL    BX, AX
	MOVL   R15, BX
	NEGL   BX
	ANDL   BX, AX
	BLSIL  AX, R14
	JEQ    known
	TZCNTL AX, DX
	LEAQ   (AT)(DX*1), VALUE
	SUBL   CX, DX
	SHLL   $3, DX
	BZHIQ  DX, (AT)(CX*1), DX // its first bytes
	ADDL   R14, BX            // all its bits

	// For text, R14 becomes zero.
	STOPS
	ANDL    BX, AX
	CMOVQNE R14, DX // no word has such a byte, or just one bit
	SHRL    $1, R14
	ADDL    R15, R14
	XORL    R14, AX
	WHERE(quotes, CX)
	ANDNL   R14, CX, R14
	ORL     AX, R14
	SETEQ   R14

	// For a whole number with no zero before it, AX does.
	VPSUBB    zeros<>(SB), Y0, Y1
	VPMINUB   nines<>(SB), Y1, Y2
	VPCMPEQB  Y1, Y2, Y1
	VPMOVMSKB Y1, AX
	ORL       R15, BX
	ANDNL     BX, AX, AX
	WHERE(zeros, CX)
	SHRL      $1, BX
	ANDL      R15, CX
	ANDL      BX, CX
	ORL       CX, AX
	SETEQ     AX
	ORB       AX, R14

	CMPQ  DX, $WORD_TRUE
	SETEQ AX
	CMPQ  DX, $WORD_NULL
	SETEQ BX
	MOVQ  $WORD_FALSE, CX
	CMPQ  DX, CX
	SETEQ CX
	ORB   AX, BX
	ORB   CX, R14
	ORB   BX, R14
	JNE   next
	MOVQ  AT, VALUE
	JMP   known

unwantedWord:
	MOVQ (VALUE), BX
	ADDQ $4, VALUE
	CMPL BX, $WORD_TRUE
	JEQ  unwantedEnds
	CMPL BX, $WORD_NULL
	JEQ  unwantedEnds
	INCQ VALUE
	SHLQ $24, BX
	MOVQ $(WORD_FALSE<<24), CX
	CMPQ BX, CX
	JNE  stop

unwantedEnds:
	ENDS
	JMP next

unwanted:
	CMPB (VALUE), $'f'
	JAE  unwantedWord
	CMPB (VALUE), $'"'
	JNE  number
	INCQ VALUE

moreUnwanted:
	VMOVDQU (VALUE), Y0
	STOPS
	JNE     3(PC)
	ADDQ    $32, VALUE
	JMP     moreUnwanted
	TZCNTL  AX, AX
	LEAQ    1(VALUE)(AX*1), VALUE
	CMPB    -1(VALUE), $'"'
	JEQ     next

stop:
	VZEROUPPER
	SUBQ text+32(FP), AT
	MOVQ PREVIOUS, last+48(FP)
	MOVQ AT, size+56(FP)
	MOVQ FOUND, found+64(FP)
	RET
