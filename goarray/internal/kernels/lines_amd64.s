#include "textflag.h"
#include "flush_amd64.h"

#define CONSTANT(bits, x, y) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

// EXP takes the exponential of Y0, which is NaN or at most 0, as 2^n times a series in what is left.
// From -88 down n is -127, whose power has no bits set. It overwrites Y1 to Y3.
#define EXPCONSTANTS \
	CONSTANT(0xc2b00000, X6, Y6); /* -88 */ \
	CONSTANT(0x3fb8aa3b, X7, Y7); /* 1 / ln 2 */ \
	CONSTANT(0x3f318000, X8, Y8); /* ln 2, to nine bits */ \
	CONSTANT(0xb95e8083, X9, Y9); /* the rest of it */ \
	CONSTANT(0x3ab511f8, X10, Y10); /* a minimax fit, from the sixth power down */ \
	CONSTANT(0x3c091d06, X11, Y11); \
	CONSTANT(0x3d2aac79, X12, Y12); \
	CONSTANT(0x3e2aaa49, X13, Y13); \
	CONSTANT(0x3efffffe, X14, Y14); \
	CONSTANT(0x3f800000, X15, Y15)
#define EXP \
	VMAXPS Y0, Y6, Y0; \
	VMULPS Y7, Y0, Y1; \
	VCVTPS2DQ Y1, Y2; \
	VCVTDQ2PS Y2, Y1; \
	VFNMADD231PS Y8, Y1, Y0; \
	VFNMADD231PS Y9, Y1, Y0; \
	VMOVAPS Y11, Y3; \
	VFMADD231PS Y10, Y0, Y3; \
	VFMADD213PS Y12, Y0, Y3; \
	VFMADD213PS Y13, Y0, Y3; \
	VFMADD213PS Y14, Y0, Y3; \
	VFMADD213PS Y15, Y0, Y3; \
	VFMADD213PS Y15, Y0, Y3; \
	VPSLLD $23, Y2, Y2; \
	VPADDD Y15, Y2, Y2; \
	VMULPS Y2, Y3, Y0

// ACROSS leaves in every lane of y the result of an operation over all of them. It overwrites Y0.
#define ACROSS(OP, y) \
	VPERM2F128 $1, y, y, Y0; OP Y0, y, y; \
	VPERMILPS $0x4e, y, Y0; OP Y0, y, y; \
	VPERMILPS $0xb1, y, Y0; OP Y0, y, y

// ROWS runs a body for each vector, at AX, of each row. SI and DI are the row of x and of y.
#define ROWS(row, vector, BODY) \
	MOVQ y+0(FP), DI; \
	MOVQ x+8(FP), SI; \
	MOVQ rows+32(FP), R10; \
row: \
	XORQ AX, AX; \
vector: \
	BODY; \
	ADDQ $8, AX; \
	CMPQ AX, CX; \
	JLT  vector; \
	ADDQ BX, SI; \
	ADDQ BX, DI; \
	DECQ R10; \
	JNE  row

// The last vector of a row overlaps the one before. The mask has the lanes that are new in it.
// A maximum may drop NaN here, which reaches every result through the sum.
//
// func softmaxRow(y, x *float32, n int, mask *int32)
TEXT ·softmaxRow(SB), NOSPLIT, $40-32
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ y+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ mask+24(FP), DX
	SUBQ $8, CX
	EXPCONSTANTS
	VMOVUPS (SI)(CX*4), Y4
	VMOVAPS Y4, Y5
	XORQ AX, AX
	LEAQ -8(CX), BX

greatest:
	VMAXPS (SI)(AX*4), Y4, Y4
	VMAXPS 32(SI)(AX*4), Y5, Y5
	ADDQ $16, AX
	CMPQ AX, BX
	JLT  greatest
	VMAXPS (SI)(BX*4), Y4, Y4
	VMAXPS Y5, Y4, Y4
	ACROSS(VMAXPS, Y4)

	// The sum is in two levels, so that its error grows slowly with n.
	VMOVUPS (SI)(CX*4), Y0
	VSUBPS Y4, Y0, Y0
	EXP
	VMOVUPS Y0, (DI)(CX*4)
	VANDPS (DX), Y0, Y0
	VMOVUPS Y0, total-40(SP)
	XORQ AX, AX

part:
	VXORPS Y5, Y5, Y5
	LEAQ 1024(AX), BX
	CMPQ BX, CX
	CMOVQGT CX, BX

exponentials:
	VMOVUPS (SI)(AX*4), Y0
	PREFETCHT0 2048(SI)(AX*4)
	VSUBPS Y4, Y0, Y0
	EXP
	VMOVUPS Y0, (DI)(AX*4)
	VADDPS Y0, Y5, Y5
	ADDQ $8, AX
	CMPQ AX, BX
	JLT  exponentials
	VADDPS total-40(SP), Y5, Y5
	VMOVUPS Y5, total-40(SP)
	CMPQ AX, CX
	JLT  part
	ACROSS(VADDPS, Y5)

	VDIVPS Y5, Y15, Y5
	VMOVUPS (DI)(CX*4), Y1
	XORQ AX, AX

shares:
	VMOVUPS (DI)(AX*4), Y0
	VMULPS Y5, Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	ADDQ $8, AX
	CMPQ AX, CX
	JLT  shares
	VMULPS Y5, Y1, Y1
	VMOVUPS Y1, (DI)(CX*4)
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET

// WIDEEXP is EXP for Z0.
#define WIDEEXP \
	VMAXPS Z0, Z6, Z0; \
	VMULPS Z7, Z0, Z1; \
	VRNDSCALEPS $0, Z1, Z1; \
	VFNMADD231PS Z8, Z1, Z0; \
	VFNMADD231PS Z9, Z1, Z0; \
	VMOVAPS Z11, Z3; \
	VFMADD231PS Z10, Z0, Z3; \
	VFMADD213PS Z12, Z0, Z3; \
	VFMADD213PS Z13, Z0, Z3; \
	VFMADD213PS Z14, Z0, Z3; \
	VFMADD213PS Z15, Z0, Z3; \
	VFMADD213PS Z15, Z0, Z3; \
	VSCALEFPS Z1, Z3, Z0
#define WIDEACROSS(OP, z, y, x) VEXTRACTF64X4 $1, z, Y0; OP Y0, y, y; ACROSS(OP, y); VBROADCASTSS x, z

// The same with AVX-512, for at least 32 elements. It prefetches the next row of both arrays.
//
// func softmaxRow512(y, x *float32, n int, mask uint64)
TEXT ·softmaxRow512(SB), NOSPLIT, $8-32
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ y+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ n+16(FP), CX
	MOVQ mask+24(FP), DX
	KMOVW DX, K1
	LEAQ (SI)(CX*4), R8
	LEAQ (DI)(CX*4), R9
	SUBQ $16, CX
	EXPCONSTANTS
	VBROADCASTSS X6, Z6; VBROADCASTSS X7, Z7; VBROADCASTSS X8, Z8; VBROADCASTSS X9, Z9; VBROADCASTSS X10, Z10
	VBROADCASTSS X11, Z11; VBROADCASTSS X12, Z12; VBROADCASTSS X13, Z13; VBROADCASTSS X14, Z14; VBROADCASTSS X15, Z15
	VMOVUPS (SI)(CX*4), Z4
	XORQ AX, AX

greatest:
	VMAXPS (SI)(AX*4), Z4, Z4
	ADDQ $16, AX
	CMPQ AX, CX
	JLT  greatest
	WIDEACROSS(VMAXPS, Z4, Y4, X4)

	VMOVUPS (SI)(CX*4), Z0
	VSUBPS Z4, Z0, Z0
	WIDEEXP
	VMOVUPS Z0, (DI)(CX*4)
	VMOVAPS.Z Z0, K1, Z16
	XORQ AX, AX

part:
	VPXORD Z5, Z5, Z5
	LEAQ 2048(AX), BX
	CMPQ BX, CX
	CMOVQGT CX, BX

exponentials:
	VMOVUPS (SI)(AX*4), Z0
	PREFETCHT1 (R8)(AX*4)
	PREFETCHT1 (R9)(AX*4)
	VSUBPS Z4, Z0, Z0
	WIDEEXP
	VMOVUPS Z0, (DI)(AX*4)
	VADDPS Z0, Z5, Z5
	ADDQ $16, AX
	CMPQ AX, BX
	JLT  exponentials
	VADDPS Z5, Z16, Z16
	CMPQ AX, CX
	JLT  part
	VMOVAPS Z16, Z5
	WIDEACROSS(VADDPS, Z5, Y5, X5)

	VDIVPS Z5, Z15, Z5
	VMULPS (DI)(CX*4), Z5, Z1
	XORQ AX, AX

shares:
	VMULPS (DI)(AX*4), Z5, Z0
	VMOVUPS Z0, (DI)(AX*4)
	ADDQ $16, AX
	CMPQ AX, CX
	JLT  shares
	VMOVUPS Z1, (DI)(CX*4)
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET

#define GREATEST VMOVUPS (R8)(AX*4), Y0; VMAXPS (SI)(AX*4), Y0, Y0; VMOVUPS Y0, (R8)(AX*4)
#define EXPONENTIAL \
	VMOVUPS (SI)(AX*4), Y0; VSUBPS (R8)(AX*4), Y0, Y0; EXP; VMOVUPS Y0, (DI)(AX*4); \
	VADDPS (R9)(AX*4), Y0, Y0; VMOVUPS Y0, (R9)(AX*4)
#define SHARE VMOVUPS (DI)(AX*4), Y0; VDIVPS (R9)(AX*4), Y0, Y0; VMOVUPS Y0, (DI)(AX*4)

// func softmaxColumns(y, x, most, sums *float32, rows, columns, pitch int)
TEXT ·softmaxColumns(SB), NOSPLIT, $8-56
	FLUSH(modes-4(SP), flushing-8(SP))
	MOVQ most+16(FP), R8
	MOVQ sums+24(FP), R9
	MOVQ columns+40(FP), CX
	MOVQ pitch+48(FP), BX
	EXPCONSTANTS
	ROWS(greatestRow, greatest, GREATEST)
	ROWS(exponentialRow, exponential, EXPONENTIAL)
	ROWS(shareRow, share, SHARE)
	VLDMXCSR modes-4(SP)
	VZEROUPPER
	RET

// KEY makes Y0 the key of the floats at an address, as Extreme's key method does. It overwrites Y1 and Y2.
#define KEYCONSTANTS(k) \
	CONSTANT(0x7fffffff, X15, Y15); \
	CONSTANT(0x7f800000, X14, Y14); \
	MOVQ k, AX; \
	VPBROADCASTD (AX), Y13
#define KEY(from) \
	VMOVDQU from, Y1; \
	VPAND Y15, Y1, Y2; \
	VPSIGND Y1, Y2, Y0; \
	VPXOR Y13, Y0, Y0; \
	VPCMPGTD Y14, Y2, Y2; \
	VBLENDVPS Y2, Y15, Y0, Y0

// BETTER keeps the greater keys of Y0 and Y3 in Y3, and in Y4 their positions, of which Y5 has the new.
#define BETTER VPCMPGTD Y3, Y0, Y1; VPMAXSD Y0, Y3, Y3; VBLENDVPS Y1, Y5, Y4, Y4

// func bestOfRow(keys, positions *[8]int32, x *uint32, n int, k *keying)
TEXT ·bestOfRow(SB), NOSPLIT, $0-40
	KEYCONSTANTS(k+32(FP))
	CONSTANT(8, X6, Y6)
	CONSTANT(0x80000000, X3, Y3)
	VPXOR Y4, Y4, Y4
	VPXOR Y5, Y5, Y5
	MOVQ x+16(FP), SI
	MOVQ n+24(FP), CX

vector:
	KEY((SI))
	BETTER
	VPADDD Y6, Y5, Y5
	PREFETCHT0 2048(SI)
	ADDQ $32, SI
	SUBQ $8, CX
	JGT  vector
	MOVQ keys+0(FP), DI
	VMOVDQU Y3, (DI)
	MOVQ positions+8(FP), DI
	VMOVDQU Y4, (DI)
	VZEROUPPER
	RET

// func bestOfColumns(keys, positions *int32, x *uint32, n int, k *keying, position int32)
TEXT ·bestOfColumns(SB), NOSPLIT, $0-44
	KEYCONSTANTS(k+32(FP))
	MOVL position+40(FP), AX
	VMOVD AX, X5
	VPBROADCASTD X5, Y5
	MOVQ keys+0(FP), DI
	MOVQ positions+8(FP), DX
	MOVQ x+16(FP), SI
	MOVQ n+24(FP), CX
	XORQ AX, AX

vector:
	KEY((SI)(AX*4))
	VMOVDQU (DI)(AX*4), Y3
	VMOVDQU (DX)(AX*4), Y4
	BETTER
	VMOVDQU Y3, (DI)(AX*4)
	VMOVDQU Y4, (DX)(AX*4)
	ADDQ $8, AX
	CMPQ AX, CX
	JLT  vector
	VZEROUPPER
	RET

// func skipWorse(x *uint32, n int, negative, flip, bound uint32) (skipped int)
TEXT ·skipWorse(SB), NOSPLIT, $0-40
	MOVQ x+0(FP), SI
	MOVQ n+8(FP), CX
	MOVL negative+16(FP), AX
	VMOVD AX, X2
	VPBROADCASTD X2, Y2
	MOVL flip+20(FP), AX
	VMOVD AX, X3
	VPBROADCASTD X3, Y3
	MOVL bound+24(FP), AX
	VMOVD AX, X4
	VPBROADCASTD X4, Y4
	XORQ AX, AX

vector:
	VMOVDQU (SI)(AX*4), Y0
	VPSRAD $31, Y0, Y1
	VPAND Y2, Y1, Y1
	VPXOR Y3, Y0, Y0
	VPXOR Y1, Y0, Y0
	VPCMPGTD Y0, Y4, Y0
	VPMOVMSKB Y0, BX
	TESTL BX, BX
	JNE  found
	ADDQ $8, AX
	CMPQ AX, CX
	JLT  vector

found:
	MOVQ AX, skipped+32(FP)
	VZEROUPPER
	RET

#define BOUNDS(from) VMOVDQU from, Y3; VPMAXSD Y3, Y0, Y0; VPMINSD Y3, Y1, Y1; VPMAXUD Y3, Y2, Y2
#define MORE(from) VMOVDQU from, Y7; VPMAXSD Y7, Y4, Y4; VPMINSD Y7, Y5, Y5; VPMAXUD Y7, Y6, Y6
#define FINISH(OP, y, other, to) OP other, y, y; VMOVDQA y, Y8; ACROSS(OP, Y8); VMOVD X8, to

// The last two vectors, at CX, may overlap those before.
//
// func boundsOfRow(b *bounds, x *uint32, n int)
TEXT ·boundsOfRow(SB), NOSPLIT, $0-24
	MOVQ b+0(FP), DI
	MOVQ x+8(FP), SI
	MOVQ n+16(FP), CX
	LEAQ -64(SI)(CX*4), CX
	VMOVDQU (CX), Y0
	VMOVDQA Y0, Y1
	VMOVDQA Y0, Y2
	VMOVDQU 32(CX), Y4
	VMOVDQA Y4, Y5
	VMOVDQA Y4, Y6

vectors:
	BOUNDS((SI))
	MORE(32(SI))
	PREFETCHT0 4096(SI)
	ADDQ $64, SI
	CMPQ SI, CX
	JLT  vectors
	FINISH(VPMAXSD, Y0, Y4, (DI))
	FINISH(VPMINSD, Y1, Y5, 4(DI))
	FINISH(VPMAXUD, Y2, Y6, 8(DI))
	VZEROUPPER
	RET
