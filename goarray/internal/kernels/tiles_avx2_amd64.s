#include "go_asm.h"
#include "textflag.h"
#include "flush_amd64.h"
#include "tiles_amd64.h"

// Six rows of two vectors. Y12 and Y13 have a row of the weights, or a step's operand.
#define S00 Y0
#define S01 Y1
#define S02
#define S03
#define S10 Y2
#define S11 Y3
#define S12
#define S13
#define S20 Y4
#define S21 Y5
#define S22
#define S23
#define S30 Y6
#define S31 Y7
#define S32
#define S33
#define S40 Y8
#define S41 Y9
#define S42
#define S43
#define S50 Y10
#define S51 Y11
#define S52
#define S53

#define LOAD1 VMOVUPS (BX), Y12
#define LOAD2 LOAD1; VMOVUPS 32(BX), Y13

#define SHARED1(row, a, b, c, d) VBROADCASTSS (row)(AX*1), Y14; VFMADD231PS Y14, Y12, a
#define SHARED2(row, a, b, c, d) SHARED1(row, a, b, c, d); VFMADD231PS Y14, Y13, b
#define DOUBLE2(row, a, b, c, d) VBROADCASTSD (row)(AX*1), Y14; VFMADD231PD Y14, Y12, a; VFMADD231PD Y14, Y13, b
#define SEPARATE2(row, a, b, c, d) VFMADD231PS (row)(AX*1), Y12, a; VFMADD231PS 32(row)(AX*1), Y13, b

// MASKS puts those of the width in Y14 and Y15.
#define MASKS MOVQ mask+8(FP), R9; VMOVUPS (R9), Y14; VMOVUPS 32(R9), Y15

#define ZERO(row, a, b, c, d) VPXOR a, a, a; VPXOR b, b, b
#define LOADMASKED MASKS; VMASKMOVPS (AX), Y14, Y12; VMASKMOVPS 32(AX), Y15, Y13
#define SPLAT(from) VBROADCASTSS from, Y12; VMOVAPS Y12, Y13
#define COMBINE(OP, a, b, c, d) OP Y12, a, a; OP Y13, b, b
#define BOUND(OP, a, b, c, d) OP a, Y12, a; OP b, Y12, b

// A masked store is slow on some processors, so a whole row jumps over it.
#define STORE(a, b, c, d) \
	CMPQ tiles_width(DI), $16; \
	JNE  4(PC); \
	VMOVUPS a, (AX); VMOVUPS b, 32(AX); \
	JMP  6(PC); \
	MASKS; VMASKMOVPS a, Y14, (AX); VMASKMOVPS b, Y15, 32(AX)

// func tiles256(t *tiles, mask *int32)
TEXT ·tiles256(SB), NOSPLIT, $48-16
	MOVQ t+0(FP), DI
	BEGIN
	CMPB tiles_separate(DI), $0
	JNE  separate
	CMPB tiles_double(DI), $0
	JNE  double
	CMPQ tiles_width(DI), $8
	JGT  shared2
	HEIGHTS(ar1, ar2, ar3, ar4, ar5, ar6, ai1, ai2, ai3, ai4, ai5, ai6, LOAD1, SHARED1, 4)

shared2:
	HEIGHTS(br1, br2, br3, br4, br5, br6, bi1, bi2, bi3, bi4, bi5, bi6, LOAD2, SHARED2, 4)

double:
	HEIGHTS(dr1, dr2, dr3, dr4, dr5, dr6, di1, di2, di3, di4, di5, di6, LOAD2, DOUBLE2, 8)

separate:
	HEIGHTS(cr1, cr2, cr3, cr4, cr5, cr6, ci1, ci2, ci3, ci4, ci5, ci6, LOAD2, SEPARATE2, 4)
	END
